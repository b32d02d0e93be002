#include "cli/dashboard/numbers.h"

#include "base/text.h"
#include "cli/render/sweep_values.h"
#include "schemas/frame.h"
#include "schemas/value.h"

#include <math.h>

enum {
    MOST_NUMBERS = 32,
    MOST_LEVELS = 3,
    MOST_KEY_BYTES = 64,
};

struct numbers {
    struct buf pairs;
    size_t count;
};

/* Most tables are data. Passing those over here spares starting Python for each job that returns one. */
static bool may_hold_metrics(struct wire_item value) {
    struct span summary;
    struct error err;
    if (value.type != WIRE_EXT || value.integer != VALUE_TABLE)
        return value.type == WIRE_EXT && value.integer == VALUE_PAIRS;
    return frame_check(value.body, &summary, &err) == 0 &&
           span_is(wire_get_str(wire_read(summary), "kind"), "Series") &&
           wire_get(wire_read(summary), "first").type == WIRE_NIL;
}

void numbers_unfold(struct buf *replies, size_t count) {
    CLEANUP(free_pointer) struct buf *rows = xmalloc((count + 1) * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        bool is_taken = may_hold_metrics(wire_get(wire_read(buf_span(&replies[i])), "value"));
        rows[i] = is_taken ? buf_take(&replies[i]) : (struct buf){0};
    }
    sweep_values_unfold(&(struct sweep_table){.rows = rows, .row_count = count});
    for (size_t i = 0; i < count; i++)
        if (rows[i].data)
            replies[i] = rows[i];
}

static void gather(struct numbers *numbers, const char *name, struct wire_item value, int level) {
    if (wire_is_number(value) && isfinite(value.real) && numbers->count < MOST_NUMBERS) {
        wire_put_str(&numbers->pairs, name ? name : "value");
        wire_put_packed(&numbers->pairs, value.raw);
        numbers->count++;
    }
    if (value.type != WIRE_MAP || level == MOST_LEVELS)
        return;
    struct wire_item key, member;
    while (numbers->count < MOST_NUMBERS && wire_next_pair(&value.body, &key, &member)) {
        CLEANUP(free_pointer)
        char *path = xasprintf("%s%s%.*s", name ? name : "", name ? "." : "",
                               SPAN_ARGS(text_cut(key.body, MOST_KEY_BYTES)));
        gather(numbers, path, member, level + 1);
    }
}

void numbers_put(struct buf *out, struct wire_item reply) {
    struct numbers numbers = {0};
    gather(&numbers, NULL, wire_get(reply, "value"), 0);
    /* That check works out a Sharpe ratio for a job that gives only its returns. */
    gather(&numbers, "placebo.score", wire_get(wire_get(reply, "placebo"), "score"), 0);
    wire_put_map(out, numbers.count);
    buf_add_span(out, buf_span(&numbers.pairs));
    buf_free(&numbers.pairs);
}
