#include "cli/render/sweep_trials.h"

#include "cli/pandas.h"
#include "schemas/value.h"

#include <stdio.h>

/* All that paddock.evaluation looks at: a value that is a table, or else its `returns`. */
static bool put_returns(struct buf *out, const struct buf *row) {
    struct wire_item value = wire_get(wire_read(buf_span(row)), "value");
    if (value.type == WIRE_EXT && value.integer == VALUE_TABLE) {
        wire_put_packed(out, value.raw);
        return true;
    }
    struct wire_item returns = wire_get(value, "returns");
    wire_put_map(out, 1);
    wire_put_str(out, "returns");
    wire_put_packed(out, returns.raw);
    return returns.type == WIRE_EXT || returns.type == WIRE_ARRAY;
}

static bool leaks(const struct buf *row) {
    struct wire_item reply = wire_read(buf_span(row));
    return span_is(wire_get_str(wire_get(reply, "lookahead"), "verdict"), "leak") ||
           span_is(wire_get_str(wire_get(reply, "placebo"), "verdict"), "leak");
}

void sweep_trials_show(const struct sweep_table *table) {
    CLEANUP(buf_free) struct buf values = {0};
    CLEANUP(buf_free) struct buf line = {0};
    wire_put_array(&values, table->row_count);
    bool has_returns = put_returns(&values, &table->rows[0]);
    for (size_t i = 1; has_returns && i < table->row_count; i++)
        put_returns(&values, &table->rows[i]);

    struct pandas_process pandas;
    struct error err;
    fflush(stdout);
    if (has_returns &&
        pandas_start(&pandas, (const char *const[]){"selection", NULL},
                     PANDAS_PIPE_INPUT | PANDAS_PIPE_OUTPUT, &err) == 0 &&
        pandas_finish(&pandas, buf_span(&values), &line) == 0)
        fputs(buf_str(&line), stderr);
    else
        fprintf(stderr, "best of %zu trial%s%s\n", table->row_count, table->row_count == 1 ? "" : "s",
                has_returns ? "" : "; give each point's `returns` to get a deflated Sharpe ratio");
    if (leaks(&table->rows[0]))
        fputs("but a check found a leak in the best point, so its score means nothing\n", stderr);
}
