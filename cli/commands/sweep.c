#include "base/clock.h"
#include "cli/job/batch.h"
#include "cli/job/grid.h"
#include "cli/local/private.h"
#include "cli/options/ingest.h"
#include "cli/render/output.h"
#include "cli/render/reply.h"
#include "cli/render/sweep_trials.h"
#include "cli/render/sweep_values.h"
#include "schemas/check.h"

#include <stdio.h>
#include <string.h>

struct sweep {
    const struct args *args;
    struct grid grid;
    struct draft draft;
    struct sweep_table table;
    bool checks[CHECK_COUNT];
    size_t answered, failed;
};

static void sweep_free(struct sweep *sweep) {
    grid_free(&sweep->grid);
    draft_free(&sweep->draft);
    sweep_table_free(&sweep->table);
}

static void set_point(struct pairs *params, const struct grid *grid, size_t point) {
    for (size_t axis = 0; axis < grid->keys.count; axis++)
        grid_put_value(pairs_at(params, grid->keys.items[axis]), grid, point, axis);
}

static void show_progress(const struct sweep *sweep) {
    CLEANUP(buf_free) struct buf label = {0};
    buf_printf(&label, "%zu/%zu jobs", sweep->answered, sweep->grid.points);
    if (sweep->failed > 0)
        buf_printf(&label, ", %zu failed", sweep->failed);
    progress_show(buf_str(&label), sweep->answered, sweep->grid.points);
}

static void prepare(void *context, size_t point) {
    struct sweep *sweep = context;
    set_point(&sweep->draft.params, &sweep->grid, point);
    show_progress(sweep);
}

static void copy_field(struct pairs *row, struct wire_item from, const char *name) {
    wire_put_packed(pairs_at(row, name), wire_get(from, name).raw);
}

/* A row leaves out what is large and belongs to no column: printed text and artifacts. */
static void receive(void *context, size_t point, struct buf *bytes) {
    static const char *const copied[] = {"status", "value", "error", "events", "id", "run", "usage"};
    struct sweep *sweep = context;
    struct wire_item reply = wire_read(buf_span(bytes));
    CLEANUP(pairs_free) struct pairs row = {0};
    CLEANUP(pairs_free) struct pairs params = {0};
    set_point(&params, &sweep->grid, point);
    pairs_put(pairs_at(&row, "params"), &params);
    for (size_t i = 0; i < COUNT_OF(copied); i++)
        copy_field(&row, reply, copied[i]);
    copy_field(&row, wire_get(reply, "provenance"), "seed");
    for (enum check check = 0; check < CHECK_COUNT; check++)
        if (sweep->checks[check])
            copy_field(&row, reply, check_names[check]);
    if (!span_is(wire_get_str(reply, "status"), "ok")) {
        CLEANUP(buf_free) struct buf fault = {0};
        reply_add_fault(&fault, reply);
        wire_put_text(pairs_at(&row, "fault"), buf_span(&fault));
        sweep->failed++;
    }
    pairs_put(&sweep->table.rows[point], &row);
    sweep->answered++;
    show_progress(sweep);
}

static int print_rows_as_json(const struct sweep_table *table, struct error *err) {
    CLEANUP(buf_free) struct buf all = {0}; /* at once, so that Python starts once at most */
    for (size_t i = 0; i < table->row_count; i++)
        buf_add_span(&all, buf_span(&table->rows[i]));
    return print_json(buf_span(&all), err);
}

static void drop_unanswered(struct sweep_table *table) {
    size_t kept = 0;
    for (size_t i = 0; i < table->row_count; i++)
        if (table->rows[i].len > 0)
            table->rows[kept++] = table->rows[i];
    table->row_count = kept;
}

static int present(struct sweep *sweep) {
    const struct args *args = sweep->args;
    struct error err, unsorted;
    const char *order = args_text(args, "sort");
    if (!args_flag(args, "json"))
        sweep_values_unfold(&sweep->table);
    sweep_table_lay_out(&sweep->table);
    /* Only the results can show that a column is misspelt, and they are printed all the same. */
    bool sorted = !order || sweep_table_sort(&sweep->table, order, &unsorted) == 0;
    int result = 0;
    if (args_flag(args, "json"))
        result = print_rows_as_json(&sweep->table, &err);
    else if (args_flag(args, "csv"))
        sweep_table_print_csv(&sweep->table);
    else
        sweep_table_print(&sweep->table);
    int status = result < 0 ? complain_error(result, &err) : EXIT_DONE;
    if (sweep->table.best_first)
        sweep_trials_show(&sweep->table);
    if (!sorted)
        status = complain_error(-EINVAL, &unsorted);
    return sweep->failed > 0 ? EXIT_NOT_OK : status;
}

static void present_part(void *context) {
    struct sweep *sweep = context;
    if (sweep->answered == 0)
        return;
    drop_unanswered(&sweep->table);
    present(sweep);
    fflush(stdout);
    complain(EXIT_DONE, "stopped with %zu of %zu jobs answered", sweep->answered, sweep->grid.points);
}

static int read_sweep(struct sweep *sweep, const struct args *args, struct error *err) {
    if (args_flag(args, "csv") && args_flag(args, "json"))
        return fail(err, EINVAL, "choose one of --csv and --json");
    if (args_text(args, "keep"))
        return fail(err, EINVAL, "a sweep takes no --keep: every point would replace the last one's frame");
    if (grid_read(&sweep->grid, args, err) < 0 ||
        draft_read(&sweep->draft, args, batch_is_private(args), err) < 0)
        return -EINVAL;
    size_t count;
    const char *const *names = args_all(args, "check", &count);
    for (size_t i = 0; i < count; i++)
        for (enum check check = 0; check < CHECK_COUNT; check++)
            sweep->checks[check] |= strcmp(names[i], check_names[check]) == 0;
    sweep->table.row_count = sweep->grid.points;
    sweep->table.rows = xcalloc(sweep->grid.points, sizeof *sweep->table.rows);
    return 0;
}

/* With `params.get`, a misspelt key gives a table of equal rows, which reads as a finding. */
static void warn_of_unused_keys(const struct sweep *sweep) {
    const struct buf *code = &sweep->draft.code;
    for (size_t axis = 0; axis < sweep->grid.keys.count; axis++) {
        const char *key = sweep->grid.keys.items[axis];
        if (code->len == 0 || !memmem(code->data, code->len, key, strlen(key)))
            complain(EXIT_DONE, "the code never names \"%s\", so --grid %s may change nothing", key, key);
    }
}

static int run(const struct args *args) {
    struct error err;
    CLEANUP(sweep_free) struct sweep sweep = {args};
    if (read_sweep(&sweep, args, &err) < 0)
        return complain_error(-EINVAL, &err);
    warn_of_unused_keys(&sweep);
    int64_t started_ms = now_ms();
    int status =
        batch_run(&(struct batch){args, &sweep.draft, sweep.grid.points, .is_sweep = true, .prepare = prepare,
                                  .receive = receive, .cut_short = present_part, .context = &sweep});
    if (status != EXIT_DONE)
        return status;
    struct phrase took = phrase_duration(now_ms() - started_ms);
    status = present(&sweep);
    fflush(stdout);
    if (!args_flag(args, "json"))
        fprintf(stderr, "%zu job%s in %s: %zu ok, %zu failed\n", sweep.answered,
                sweep.answered == 1 ? "" : "s", took.text, sweep.answered - sweep.failed, sweep.failed);
    return status;
}

static const struct option sweep_options[] = {
    {"grid", "K=V1,V2,...", "values for one entry of `params`; 10..50:5 is a range with a step",
     .repeats = true},
    {"sort", "[-]COLUMN", "order the rows by this column; with a dash, the largest first"},
    {"csv", NULL, "print CSV"},
    BATCH_WAIT_OPTION,
    {0},
};

const struct command command_sweep = {
    .name = "sweep",
    .usage = "sweep FILE --grid K=V1,V2,... [--frame NAME=FILE_OR_REF]... [--sort [-]COLUMN] [--csv]",
    .summary = "Run one job for each combination of parameters, and tabulate their values",
    .options = {sweep_options, job_options, private_options, ingest_options},
    .run = run,
};
