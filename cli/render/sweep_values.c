#include "cli/render/sweep_values.h"

#include "cli/pandas.h"
#include "cli/render/json.h"
#include "schemas/pairs.h"
#include "schemas/value.h"

#include <string.h>

enum {
    LARGEST_UNFOLDED = 16 << 10, /* in bytes; a larger value is taken for data rather than metrics */
    MOST_ENTRIES = 64,
};

static struct wire_item value_of(const struct buf *row) {
    return wire_get(wire_read(buf_span(row)), "value");
}

static bool may_unfold(struct wire_item value) {
    return value.type == WIRE_EXT && (value.integer == VALUE_TABLE || value.integer == VALUE_PAIRS) &&
           value.body.len <= LARGEST_UNFOLDED;
}

/* False unless it is a short Series with labels that all differ. */
static bool pack_series(struct buf *out, struct wire_item described) {
    struct wire_item index = wire_get(described, "index"), data = wire_get(described, "data"), label, entry;
    if (!span_is(wire_get_str(described, "type"), "Series") || index.count > MOST_ENTRIES)
        return false;
    CLEANUP(pairs_free) struct pairs entries = {0};
    while (wire_next(&index.body, &label) && wire_next(&data.body, &entry)) {
        CLEANUP(buf_free) struct buf text = {0};
        json_add_plain(&text, label);
        buf_add_span(pairs_set(&entries, label.type == WIRE_STR ? label.body : buf_span(&text)), entry.raw);
    }
    pairs_put(out, &entries);
    return entries.keys.count == index.count;
}

static void unfold(struct buf *row, const char *json) {
    CLEANUP(buf_free) struct buf described = {0};
    CLEANUP(buf_free) struct buf series = {0};
    struct wire_item old = value_of(row);
    json_pack_typed(&described, json);
    if (old.integer == VALUE_TABLE && !pack_series(&series, wire_read(buf_span(&described))))
        return;
    size_t start = (size_t)(old.raw.data - row->data), end = start + old.raw.len;
    struct buf changed = {0};
    buf_add(&changed, row->data, start);
    buf_add_span(&changed, buf_span(old.integer == VALUE_TABLE ? &series : &described));
    buf_add(&changed, row->data + end, row->len - end);
    buf_free(row);
    *row = changed;
}

void sweep_values_unfold(struct sweep_table *table) {
    CLEANUP(buf_free) struct buf packed = {0};
    CLEANUP(buf_free) struct buf lines = {0};
    for (size_t i = 0; i < table->row_count; i++)
        if (may_unfold(value_of(&table->rows[i])))
            buf_add_span(&packed, value_of(&table->rows[i]).raw);
    struct pandas_process pandas;
    struct error err;
    if (packed.len == 0 ||
        pandas_start(&pandas, (const char *const[]){"json", NULL}, PANDAS_PIPE_INPUT | PANDAS_PIPE_OUTPUT,
                     &err) < 0 ||
        pandas_finish(&pandas, buf_span(&packed), &lines) != 0)
        return;
    char *rest = (char *)buf_str(&lines);
    for (size_t i = 0; i < table->row_count && rest; i++)
        if (may_unfold(value_of(&table->rows[i])))
            unfold(&table->rows[i], strsep(&rest, "\n"));
}
