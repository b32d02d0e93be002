#include "cli/render/sweep_table.h"

#include "base/text.h"
#include "cli/command.h"
#include "cli/options/suggest.h"
#include "cli/render/json.h"
#include "cli/render/output.h"
#include "schemas/check.h"
#include "schemas/value.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_VALUE_COLUMNS = 1000,
    WIDEST_CELL = 80,
};

static struct wire_item field_of(const struct buf *row, const char *field) {
    return wire_get(wire_read(buf_span(row)), field);
}

static struct wire_item cell_of(const struct buf *row, const struct sweep_column *column) {
    struct wire_item field = field_of(row, column->field), key, value;
    if (!column->key.data)
        return field.type == WIRE_MAP ? (struct wire_item){0} : field;
    while (field.type == WIRE_MAP && wire_next_pair(&field.body, &key, &value))
        if (span_equal(key.body, column->key))
            return value;
    return (struct wire_item){0};
}

/* A heading that is taken gets the field's name in front, as in "value.fast". */
static void add_column(struct sweep_table *table, const char *field, struct span key, struct span heading) {
    size_t count = table->headings.count;
    for (size_t i = 0; i < count; i++)
        if (strcmp(table->columns[i].field, field) == 0 && !table->columns[i].key.data == !key.data &&
            span_equal(table->columns[i].key, key))
            return;
    bool taken = strings_find(&table->headings, heading) < count;
    strings_take(&table->headings,
                 xasprintf("%s%s%.*s", taken ? field : "", taken ? "." : "", SPAN_ARGS(heading)));
    table->columns = xrealloc(table->columns, (count + 1) * sizeof *table->columns);
    table->columns[count] = (struct sweep_column){field, key};
}

static void add_columns_of(struct sweep_table *table, const char *name, const char *heading) {
    size_t most = table->headings.count + MAX_VALUE_COLUMNS;
    for (size_t row = 0; row < table->row_count; row++) {
        struct wire_item field = field_of(&table->rows[row], name), key, value;
        if (field.type != WIRE_MAP && field.type != WIRE_NIL)
            add_column(table, name, (struct span){0}, span_of(heading));
        while (field.type == WIRE_MAP && wire_next_pair(&field.body, &key, &value)) {
            if (table->headings.count == most) {
                complain(EXIT_DONE, "the table stops at %d columns of values; --json gives all",
                         MAX_VALUE_COLUMNS);
                return;
            }
            add_column(table, name, key.body, key.body);
        }
    }
}

void sweep_table_lay_out(struct sweep_table *table) {
    add_columns_of(table, "params", NULL);
    add_columns_of(table, "status", "status");
    add_columns_of(table, "value", "value");
    for (enum check check = 0; check < CHECK_COUNT; check++)
        if (field_of(&table->rows[0], check_names[check]).raw.data)
            add_column(table, check_names[check], span_of("verdict"), span_of(check_names[check]));
    add_columns_of(table, "fault", "error");
}

struct ranked {
    struct buf row;
    struct wire_item cell;
    size_t place;
};

/* Numbers, then text, then all that has no order. */
static int kind_of(struct wire_item cell) {
    if (cell.type == WIRE_BOOL || (wire_is_number(cell) && !isnan(cell.real)))
        return 0;
    return cell.type == WIRE_STR ? 1 : 2;
}

static int compare_cells(struct wire_item a, struct wire_item b) {
    if (a.type == WIRE_STR) {
        int order = memcmp(a.body.data, b.body.data, a.body.len < b.body.len ? a.body.len : b.body.len);
        return order ? order : (a.body.len > b.body.len) - (a.body.len < b.body.len);
    }
    if (a.type == b.type && (a.type == WIRE_INT || a.type == WIRE_BOOL))
        return (a.integer > b.integer) - (a.integer < b.integer);
    return (a.real > b.real) - (a.real < b.real);
}

static int compare_rows(const void *left, const void *right, void *descending) {
    const struct ranked *a = left, *b = right;
    int order = kind_of(a->cell) - kind_of(b->cell);
    if (order == 0 && kind_of(a->cell) < 2)
        order = *(bool *)descending ? compare_cells(b->cell, a->cell) : compare_cells(a->cell, b->cell);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

int sweep_table_sort(struct sweep_table *table, const char *order, struct error *err) {
    bool descending = order[0] == '-';
    struct span heading = span_of(order + descending);
    size_t column = strings_find(&table->headings, heading);
    if (column == table->headings.count) {
        const char *meant = suggest_name(heading, &table->headings);
        if (!meant)
            return fail(err, EINVAL, "--sort: there is no column \"%.*s\"", SPAN_ARGS(heading));
        return fail(err, EINVAL, "--sort: there is no column \"%.*s\"; did you mean \"%s\"?",
                    SPAN_ARGS(heading), meant);
    }
    CLEANUP(free_pointer) struct ranked *ranked = xcalloc(table->row_count, sizeof *ranked);
    for (size_t i = 0; i < table->row_count; i++)
        ranked[i] = (struct ranked){table->rows[i], cell_of(&table->rows[i], &table->columns[column]), i};
    qsort_r(ranked, table->row_count, sizeof *ranked, compare_rows, &descending);
    for (size_t i = 0; i < table->row_count; i++)
        table->rows[i] = ranked[i].row;
    table->best_first = strcmp(table->columns[column].field, "value") == 0 && kind_of(ranked[0].cell) == 0;
    return 0;
}

static void add_cell_text(struct buf *out, struct wire_item cell) {
    if (cell.type == WIRE_STR || (cell.type == WIRE_EXT && cell.integer == VALUE_BIG_INTEGER)) {
        buf_add_span(out, cell.body);
    } else if (cell.type == WIRE_FLOAT) {
        json_add_float(out, cell.real);
    } else if (cell.type != WIRE_NIL && !json_add_plain(out, cell)) {
        out->len = 0;
        buf_add_str(out, "(see --json)");
    }
}

/* Enough decimals to show the column's largest float to five digits, so that the points line up; -1 where
 * that would round another to nothing. Parameters stay as they were typed. */
static int decimals_of(const struct sweep_table *table, const struct sweep_column *column) {
    double largest = 0, smallest = INFINITY;
    for (size_t row = 0; row < table->row_count; row++) {
        struct wire_item cell = cell_of(&table->rows[row], column);
        if (cell.type == WIRE_FLOAT && isfinite(cell.real) && cell.real != 0) {
            largest = fmax(largest, fabs(cell.real));
            smallest = fmin(smallest, fabs(cell.real));
        }
    }
    if (largest == 0)
        return 1;
    int decimals = (int)fmax(2, fmax(4 - floor(log10(largest)), 1 - floor(log10(smallest))));
    return largest >= 1e15 || decimals > 9 ? -1 : decimals;
}

static void add_shown(struct table *shown, struct wire_item cell, bool rounded, int decimals) {
    if (cell.type == WIRE_FLOAT && rounded && isfinite(cell.real)) {
        if (decimals < 0)
            table_add(shown, "%.5g", cell.real);
        else
            table_add(shown, "%.*f", decimals, cell.real);
        return;
    }
    CLEANUP(buf_free) struct buf text = {0};
    CLEANUP(buf_free) struct buf printable = {0};
    add_cell_text(&text, cell);
    text_add_printable(&printable, text_cut(buf_span(&text), WIDEST_CELL), false);
    table_add(shown, "%s%s", buf_str(&printable), text.len > WIDEST_CELL ? "…" : "");
}

void sweep_table_print(const struct sweep_table *table) {
    size_t count = table->headings.count;
    CLEANUP(table_free) struct table shown = {.columns = count};
    CLEANUP(free_pointer) int *decimals = xcalloc(count, sizeof *decimals);
    for (size_t i = 0; i < count; i++) {
        table_add(&shown, "%.*s", SPAN_ARGS(text_cut(span_of(table->headings.items[i]), WIDEST_CELL)));
        decimals[i] = decimals_of(table, &table->columns[i]);
    }
    for (size_t row = 0; row < table->row_count; row++)
        for (size_t i = 0; i < count; i++)
            add_shown(&shown, cell_of(&table->rows[row], &table->columns[i]),
                      strcmp(table->columns[i].field, "params") != 0, decimals[i]);
    table_print(&shown);
}

/* A spreadsheet runs text that starts with = + - or @ as a formula, unless an apostrophe comes first. */
static void print_csv_field(struct span text, bool is_number, bool is_last) {
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, text, false);
    const char *field = buf_str(&printable), *first = field + strspn(field, " ");
    bool quoted = strpbrk(field, ",;\"");
    printf("%s%s", quoted ? "\"" : "", !is_number && *first && strchr("=+-@", *first) ? "'" : "");
    for (; *field; field++)
        printf(*field == '"' ? "%c\"" : "%c", *field);
    printf("%s%s", quoted ? "\"" : "", is_last ? "\n" : ",");
}

static bool is_number(struct wire_item cell, const char *text) {
    const char *digits = text + (*text == '-');
    return wire_is_number(cell) || (cell.type == WIRE_EXT && !digits[strspn(digits, "0123456789")]);
}

void sweep_table_print_csv(const struct sweep_table *table) {
    size_t count = table->headings.count;
    for (size_t i = 0; i < count; i++)
        print_csv_field(span_of(table->headings.items[i]), false, i + 1 == count);
    for (size_t i = 0; i < table->row_count * count; i++) {
        struct wire_item cell = cell_of(&table->rows[i / count], &table->columns[i % count]);
        CLEANUP(buf_free) struct buf text = {0};
        add_cell_text(&text, cell);
        bool number = is_number(cell, buf_str(&text));
        print_csv_field(buf_span(&text), number, (i + 1) % count == 0);
    }
}

void sweep_table_free(struct sweep_table *table) {
    for (size_t i = 0; i < table->row_count; i++)
        buf_free(&table->rows[i]);
    free_pointer(&table->rows);
    free_pointer(&table->columns);
    strings_free(&table->headings);
}
