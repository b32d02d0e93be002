#include "worker/supervisor/job/lookahead.h"

#include "base/io.h"
#include "base/text.h"
#include "schemas/job_files.h"
#include "worker/supervisor/job/memory_file.h"
#include "worker/supervisor/job/window.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_CUTS = 40, /* with the frames, their values must fit in one message to the judge */
    SAME_DATA = 1,  /* places in `values`, after the job's own */
    FIRST_CUT = 2,
};

struct lookahead {
    struct cell_runner *runner;
    const int *frames;
    struct outcome *outcome;
    int64_t suspect_line;
    void (*done)(void *context);
    void *context;
    struct timer timer;

    int64_t cuts[MOST_CUTS];
    size_t cut_count;
    bool timed[JOB_MAX_FRAMES];

    int values[FIRST_CUT + MOST_CUTS];
    size_t value_count;
    struct buf failures; /* packed: nil or text for each cut so far */

    int cut_frames[JOB_MAX_FRAMES]; /* for the rerun being prepared; an untimed frame's is borrowed */
    size_t cut_frame_count;
};

static void prepare_rerun(struct lookahead *check);

void lookahead_skip(struct outcome *outcome, struct span reason) {
    struct buf *out = &outcome->lookahead;
    wire_put_map(out, 5);
    wire_put_str(out, "verdict");
    wire_put_str(out, "unchecked");
    wire_put_str(out, "first");
    wire_put_nil(out);
    wire_put_str(out, "column");
    wire_put_nil(out);
    wire_put_str(out, "cuts");
    wire_put_int(out, 0);
    wire_put_str(out, "reason");
    wire_put_text(out, reason);
}

static void give_up(struct lookahead *check, const char *what, struct span why) {
    CLEANUP(free_pointer) char *reason = xasprintf("%s%.*s", what, SPAN_ARGS(why));
    lookahead_skip(check->outcome, span_of(reason));
    check->done(check->context);
}

static char *describe_failure(const struct report *report) {
    struct wire_item error = wire_read(buf_span(&report->outcome.error));
    return xasprintf("%.*s: %.*s", SPAN_ARGS(wire_get_str(error, "type")),
                     SPAN_ARGS(text_cut(wire_get_str(error, "message"), 500)));
}

static bool gave_up_on(struct lookahead *check, const struct report *report, const char *what) {
    if (report->outcome.status == STATUS_OK)
        return false;
    CLEANUP(free_pointer) char *why = describe_failure(report);
    give_up(check, what, span_of(why));
    return true;
}

static bool gave_up_for(struct lookahead *check, int result) {
    if (result >= 0)
        return false;
    struct host_fault fault = {0};
    error_set(&fault.why, "the worker could not hold the data to compare: %s", strerror(-result));
    if (!cell_runner_requeue(check->runner, &fault))
        give_up(check, "", span_of(fault.why.text));
    return true;
}

static int keep_value(struct lookahead *check, const struct outcome *outcome) {
    CLEANUP(buf_free) struct buf nil = {0};
    wire_put_nil(&nil);
    int fd = memory_file_of(buf_span(outcome->value.len > 0 ? &outcome->value : &nil));
    if (fd >= 0)
        check->values[check->value_count++] = fd;
    return fd;
}

/* Calls a function of `paddock_cell.calls` with the values so far and the frames. `args` lacks only its
 * `frames`. */
static void call_with_values(struct lookahead *check, const char *name, struct buf *args,
                             cell_runner_callback *done) {
    const struct job *job = check->runner->job;
    wire_put_str(args, "frames");
    wire_put_array(args, job->frame_count);
    for (size_t i = 0; i < job->frame_count; i++) {
        wire_put_map(args, 2);
        wire_put_str(args, "name");
        wire_put_text(args, job->frames[i].variable);
        wire_put_str(args, "lag_s");
        wire_put_float(args, job->frames[i].lag_s);
    }
    int inputs[COUNT_OF(check->values) + JOB_MAX_FRAMES];
    memcpy(inputs, check->values, check->value_count * sizeof(int));
    memcpy(inputs + check->value_count, check->frames, job->frame_count * sizeof(int));
    cell_runner_call(check->runner, name, buf_span(args), inputs, check->value_count + job->frame_count, -1,
                     done, check);
}

static void on_judged(void *context, struct report *report) {
    struct lookahead *check = context;
    if (gave_up_on(check, report, "the values could not be compared: "))
        return;
    check->outcome->lookahead = buf_take(&report->outcome.value);
    struct wire_item verdict = wire_read(buf_span(&check->outcome->lookahead));
    if (span_is(wire_get_str(verdict, "verdict"), "leak"))
        outcome_add_event(check->outcome,
                          &(struct event){LAYER_LOOKAHEAD, span_of("leak"), wire_get_str(verdict, "column"),
                                          check->suspect_line, wire_get_str(verdict, "reason")});
    check->done(check->context);
}

static void judge(struct lookahead *check) {
    CLEANUP(buf_free) struct buf args = {0};
    wire_put_map(&args, 3);
    wire_put_str(&args, "cuts");
    wire_put_array(&args, check->cut_count);
    for (size_t i = 0; i < check->cut_count; i++)
        wire_put_int(&args, check->cuts[i]);
    wire_put_str(&args, "failures");
    wire_put_array(&args, check->cut_count);
    buf_add_span(&args, buf_span(&check->failures));
    call_with_values(check, "lookahead_judge", &args, on_judged);
}

static void close_cut_frames(struct lookahead *check) {
    for (size_t i = 0; i < check->cut_frame_count; i++)
        if (check->timed[i])
            close_fd(&check->cut_frames[i]);
    check->cut_frame_count = 0;
}

static void on_rerun(void *context, struct report *report) {
    struct lookahead *check = context;
    close_cut_frames(check);
    if (check->value_count == SAME_DATA) {
        if (gave_up_on(check, report, "the job failed when it ran again on the same data: "))
            return;
    } else {
        CLEANUP(free_pointer)
        char *why = report->outcome.status == STATUS_OK ? NULL : describe_failure(report);
        wire_put_str(&check->failures, why);
    }
    if (gave_up_for(check, keep_value(check, &report->outcome)))
        return;
    if (check->value_count == FIRST_CUT + check->cut_count)
        judge(check);
    else
        prepare_rerun(check);
}

static void on_frame_cut(void *context, struct report *report) {
    struct lookahead *check = context;
    if (!gave_up_on(check, report, "a frame could not be cut: ") &&
        !gave_up_for(check, memory_file_seal(check->cut_frames[check->cut_frame_count - 1])))
        prepare_rerun(check);
}

/* Cuts are not cached: each job has its own, and they would push out frames that others need. */
static void prepare_rerun(struct lookahead *check) {
    const struct job *job = check->runner->job;
    while (check->cut_frame_count < job->frame_count) {
        size_t i = check->cut_frame_count++;
        check->cut_frames[i] = check->timed[i] ? memory_file_new() : check->frames[i];
        if (gave_up_for(check, check->cut_frames[i]))
            return;
        if (!check->timed[i])
            continue;
        window_cut(check->runner, &(struct job_frame){.lag_s = job->frames[i].lag_s},
                   &check->cuts[check->value_count - FIRST_CUT], check->frames[i], check->cut_frames[i],
                   on_frame_cut, check);
        return;
    }
    for (size_t i = job->frame_count; i < job_input_count(job); i++)
        check->cut_frames[i] = check->frames[i];
    cell_runner_run_job(check->runner, check->cut_frames, true, on_rerun, check);
}

static void on_planned(void *context, struct report *report) {
    struct lookahead *check = context;
    if (gave_up_on(check, report, "the value could not be read: "))
        return;
    struct wire_item plan = wire_read(buf_span(&report->outcome.value)), item;
    struct span cuts = wire_get(plan, "cuts").body, timed = wire_get(plan, "timed").body;
    while (check->cut_count < MOST_CUTS && wire_next(&cuts, &item))
        check->cuts[check->cut_count++] = item.integer;
    for (size_t i = 0; i < JOB_MAX_FRAMES && wire_next(&timed, &item); i++)
        check->timed[i] = item.integer;
    if (check->cut_count == 0)
        give_up(check, "", wire_get_str(plan, "reason"));
    else
        cell_runner_run_job(check->runner, check->frames, true, on_rerun, check);
}

static void plan(void *context) {
    struct lookahead *check = context;
    if (gave_up_for(check, keep_value(check, check->outcome)))
        return;
    CLEANUP(buf_free) struct buf args = {0};
    wire_put_map(&args, 1);
    call_with_values(check, "lookahead_plan", &args, on_planned);
}

struct lookahead *lookahead_start(struct cell_runner *runner, const int *frames, struct outcome *outcome,
                                  int64_t suspect_line, void (*done)(void *context), void *context) {
    struct lookahead *check = xmalloc(sizeof *check);
    *check = (struct lookahead){runner, frames, outcome, suspect_line, done, context};
    timer_start(&check->timer, runner->loop, 0, plan, check);
    return check;
}

void lookahead_free(struct lookahead *check) {
    if (!check)
        return;
    timer_stop(&check->timer);
    close_cut_frames(check);
    for (size_t i = 0; i < check->value_count; i++)
        close_fd(&check->values[i]);
    buf_free(&check->failures);
    free(check);
}
