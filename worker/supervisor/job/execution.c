#include "worker/supervisor/job/execution.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/task.h"
#include "worker/supervisor/host.h"
#include "worker/supervisor/job/resources.h"
#include "worker/supervisor/job/salvage.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CHECK_EVERY_MS = 25,
    CHECKS_PER_MAPS_CHECK = 8, /* Reading a cell's mappings is too slow for every check. */
    HAND_OVER_TIMEOUT_MS = 3000,
    LONGEST_PRINTED_AT_LIMIT = 1 << 20, /* A job that printed more and then met any limit was flooding. */
    KILL_GRACE_MS = 500,                /* between SIGXCPU and SIGKILL, for the cell to say its line */
    CHECKED_IN_LOOP = 256 << 10,        /* a larger value is checked on a thread, so that other slots go on */
    PIPE_STEP = 64 << 10,
    MOST_REPLACEMENTS = 3, /* If more cells than this die, the assignment itself may be the cause. */
};

struct stream {
    struct execution *execution;
    struct watch watch;
    struct buf *text;
};

struct execution {
    struct loop *loop;
    struct pool *pool;
    struct assignment assignment;
    void (*done)(void *context, struct report *report); /* NULL once cancelled */
    void *context;

    struct pool_request request;
    struct cell *cell;
    struct stream streams[2];
    struct timer timer;
    struct report report;
    int64_t started_ns;
    int64_t cpu_before_ns; /* what warming cost */
    int replacements;
    int checks;
    int64_t hand_over_deadline_ms; /* 0 until handing the assignment to a cell has failed */
    bool flooded;                  /* printed text passed the output limit */
    bool may_have_run;             /* The cell was sent CELL_GO, or runs a call that does not wait for it. */

    enum stop_reason stop_reason; /* Where there are several, the first one counts. */
    struct error detail;
    bool garbled;  /* the socket's bytes no longer make sense */
    bool checking; /* a thread has the report */
};

static void on_kept_cell_event(void *context, struct cell *cell) {
    struct cell **kept = context;
    *kept = NULL;
    cell_discard(cell);
}

static bool keeps_cell(const struct execution *execution) {
    const struct report *report = &execution->report;
    return execution->assignment.kept && execution->done && !execution->stop_reason && report->ended &&
           report->outcome.status == STATUS_OK && execution->cell->state != CELL_DEAD;
}

/* A chain cell, or one that is kept for more calls, goes back to its owner instead. */
static void discard_cell(struct execution *execution) {
    pool_withdraw(&execution->request);
    timer_stop(&execution->timer);
    watch_stop(&execution->streams[0].watch);
    watch_stop(&execution->streams[1].watch);
    struct cell *cell = execution->cell;
    if (cell && execution->assignment.chain) {
        chain_cell_end_step(execution->assignment.chain, execution->report.outcome.run_ms);
    } else if (cell && keeps_cell(execution)) {
        cell->hooks = (struct cell_hooks){on_kept_cell_event, execution->assignment.kept};
        *execution->assignment.kept = cell;
    } else if (cell) {
        cell_discard(cell);
    }
    execution->cell = NULL;
}

/* Call it once a flood of printed text has been shortened, which makes room. */
static void keep_files(struct execution *execution) {
    const struct assignment *assignment = &execution->assignment;
    /* Until its snapshot has come, all that is in the folder is what the job brought or inherited. */
    bool may_have_written =
        !(assignment->brings_files || assignment->chain) || execution->report.has_snapshot;
    if (assignment->keeps_files && may_have_written && execution->cell)
        salvage_files(&execution->report, execution->cell->scratch, assignment->policy->scratch_files);
}

static void deliver(void *context) {
    struct execution *execution = context;
    if (execution->stop_reason && execution->done) /* a cancelled job's code is already freed */
        stop_reason_record(&execution->report.outcome, execution->stop_reason, execution->detail.text,
                           &execution->assignment.limits, execution->assignment.code, execution->report.line);
    if (execution->report.outcome.status == STATUS_LIMIT)
        report_shorten_printed(&execution->report, execution->flooded ? 0 : LONGEST_PRINTED_AT_LIMIT);
    if (execution->report.outcome.status == STATUS_LIMIT && execution->done)
        keep_files(execution);
    /* Its owner may go on with it, or discard it, at once. */
    if (execution->assignment.chain || execution->assignment.kept)
        discard_cell(execution);
    if (execution->done)
        execution->done(execution->context, &execution->report);
    discard_cell(execution);
    report_free(&execution->report);
    free(execution);
}

static void kill_cell(void *context) {
    struct execution *execution = context;
    child_signal(&execution->cell->child, SIGKILL);
}

/* Asks the cell for its line and then kills it. The outcome is delivered once it is dead. STOP_NONE does
 * nothing. */
static void stop_cell(struct execution *execution, enum stop_reason reason, const char *detail) {
    if (!reason || execution->stop_reason)
        return;
    execution->stop_reason = reason;
    error_set(&execution->detail, "%s", detail);
    if (execution->report.ended)
        return;
    child_signal(&execution->cell->child, SIGXCPU);
    timer_start(&execution->timer, execution->loop, KILL_GRACE_MS, kill_cell, execution);
}

static bool read_stream(struct stream *stream) {
    if (!stream->watch.loop)
        return false;
    uint8_t bytes[PIPE_STEP];
    ssize_t got = read(stream->watch.fd, bytes, sizeof bytes);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            watch_stop(&stream->watch);
        return false;
    }
    uint64_t room = report_room(&stream->execution->report);
    buf_add(stream->text, bytes, (uint64_t)got < room ? (size_t)got : room);
    if ((uint64_t)got > room) {
        watch_stop(&stream->watch);
        stream->execution->flooded = true;
        stop_cell(stream->execution, STOP_OUTPUT, "printed text");
    }
    return got == sizeof bytes;
}

static void on_stream(void *context, uint32_t events) {
    read_stream(context);
}

static bool read_socket(struct execution *execution) {
    struct span bytes = child_socket_receive(&execution->cell->socket);
    struct error err;
    int result = execution->garbled ? 0 : report_feed(&execution->report, bytes, &err);
    if (result < 0) {
        execution->garbled = true;
        stop_cell(execution, result == -EFBIG ? STOP_OUTPUT : STOP_BAD_MESSAGE, err.text);
    }
    return bytes.len > 0;
}

static double seconds_since(int64_t then_ns, int64_t until_ns) {
    return until_ns > then_ns ? (double)(until_ns - then_ns) / (double)NS_PER_S : 0;
}

static double cpu_seconds(const struct execution *execution) {
    return seconds_since(execution->cpu_before_ns, cell_cpu_ns(execution->cell));
}

static void check_usage(struct execution *execution, struct usage usage) {
    struct error detail;
    stop_cell(execution, resources_check_usage(usage, &execution->assignment, &execution->report, &detail),
              detail.text);
}

static void check_scratch(struct execution *execution, bool mapped) {
    struct error detail;
    stop_cell(execution,
              resources_check_scratch(execution->cell, execution->assignment.policy, mapped, &detail),
              detail.text);
}

static void check_limits(void *context);

static void check_limits_within(struct execution *execution, double seconds) {
    timer_start(&execution->timer, execution->loop, (int64_t)ceil(fmin(seconds * 1000, CHECK_EVERY_MS)),
                check_limits, execution);
}

static void check_limits(void *context) {
    struct execution *execution = context;
    const double *limit = execution->assignment.limits.of;
    double wall_left = limit[LIMIT_WALL_S] - seconds_since(execution->started_ns, now_ns());
    check_limits_within(execution, wall_left);
    if (cpu_seconds(execution) >= limit[LIMIT_CPU_S])
        stop_cell(execution, STOP_CPU, "");
    else if (wall_left <= 0)
        stop_cell(execution, STOP_WALL, "");
    check_usage(execution, cell_usage(execution->cell));
    check_scratch(execution, ++execution->checks % CHECKS_PER_MAPS_CHECK == 0);
}

/* The kernel's own limits end a cell whose supervisor was too slow, or frozen. */
static void explain_death(struct execution *execution) {
    int status = execution->cell->exit_status;
    CLEANUP(free_pointer) char *how = child_describe_exit(status);
    if (cpu_seconds(execution) >= execution->assignment.limits.of[LIMIT_CPU_S])
        stop_cell(execution, STOP_CPU, "");
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ)
        stop_cell(execution, STOP_OUTPUT, "a file");
    else
        stop_cell(execution, STOP_DEATH, how);
}

static void check_value(void *context) {
    struct execution *execution = context;
    if (!execution->stop_reason && report_check_value(&execution->report, &execution->detail) < 0)
        execution->stop_reason = STOP_BAD_MESSAGE;
}

/* Finds out whether a job failed because the host ran short of disk or of threads. */
static void check_host(struct execution *execution, struct usage usage) {
    struct report *report = &execution->report;
    struct error detail;
    if (report->lacked_thread && usage.threads < CELL_FEW_THREADS &&
        usage.threads < execution->assignment.threads)
        host_try_thread(&report->host_fault.why);
    else if (!report->ended || report->outcome.status == STATUS_ERROR)
        stop_cell(execution,
                  resources_check_disk(execution->cell, execution->assignment.policy, execution->started_ns,
                                       &report->host_fault, &detail),
                  detail.text);
}

/* Brings the outcome's printed text and usage up to date. */
static struct usage take_stock(struct execution *execution) {
    struct outcome *outcome = &execution->report.outcome;
    for (int i = 0; i < 2; i++)
        while (read_stream(&execution->streams[i]))
            ;
    struct usage usage = cell_usage(execution->cell);
    outcome->run_ms = seconds_since(execution->started_ns, now_ns()) * 1000;
    outcome->cpu_ms = cpu_seconds(execution) * 1000;
    outcome->peak_memory_mb = (double)usage.peak_bytes / BYTES_PER_MB;
    return usage;
}

const struct outcome *execution_so_far(struct execution *execution) {
    if (execution->cell)
        take_stock(execution);
    return &execution->report.outcome;
}

static void conclude(struct execution *execution) {
    struct outcome *outcome = &execution->report.outcome;
    struct usage usage = take_stock(execution);
    if (!execution->stop_reason && execution->may_have_run)
        check_host(execution, usage);
    if (!execution->report.ended)
        explain_death(execution);
    else if (outcome->status != STATUS_LIMIT)
        check_usage(execution, usage);
    if (execution->report.ended && outcome->artifact_count > 0)
        check_scratch(execution, false);

    if (outcome->value.len <= CHECKED_IN_LOOP || execution->stop_reason) {
        check_value(execution);
        deliver(execution);
        return;
    }
    discard_cell(execution);
    execution->checking = true;
    task_start(execution->loop, check_value, deliver, execution);
}

static void request_cell(void *context) {
    struct execution *execution = context;
    pool_request(execution->pool, &execution->request);
}

/* A cell that died before it read its assignment, or CELL_GO, ran none of the job, so another can take its
 * place. */
static bool replace_cell(struct execution *execution) {
    bool unstarted = !execution->may_have_run || execution->cell->socket.left_unread;
    if (!unstarted || execution->assignment.chain || execution->stop_reason ||
        execution->replacements == MOST_REPLACEMENTS)
        return false;
    execution->replacements++;
    discard_cell(execution);
    uint64_t output_limit = execution->report.output_limit;
    report_free(&execution->report);
    execution->report = (struct report){.output_limit = output_limit};
    timer_start(&execution->timer, execution->loop, 0, request_cell, execution);
    return true;
}

static void on_cell_event(void *context, struct cell *cell) {
    struct execution *execution = context;
    /* A cell can write its result and die between two wakeups, and the death may reach us first. */
    while (read_socket(execution) && cell->state == CELL_DEAD)
        ;
    if (execution->report.ended || (cell->state == CELL_DEAD && !replace_cell(execution)))
        conclude(execution);
}

static void let_run(struct execution *execution) {
    /* Where the sending fails, the cell's death is about to be seen. */
    execution->may_have_run =
        execution->assignment.kind != CELL_JOB ||
        child_socket_send(&execution->cell->socket, CELL_GO, (struct span){0}, NULL, 0) == 0;
    check_limits_within(execution, execution->assignment.limits.of[LIMIT_WALL_S]);
}

static void on_refused(void *context, const char *why) {
    struct execution *execution = context;
    error_set(&execution->report.host_fault.why, "%s", why);
    execution->stop_reason = STOP_NO_CELL;
    execution->detail = execution->report.host_fault.why;
    timer_start(&execution->timer, execution->loop, 0, deliver, execution);
}

/* The spare died or lost its folder as it waited, or the kernel is short of something. The job's own clocks
 * have not started, so the tries have a deadline of their own. */
static void retry_hand_over(struct execution *execution, int result) {
    if (execution->hand_over_deadline_ms == 0)
        execution->hand_over_deadline_ms = now_ms() + HAND_OVER_TIMEOUT_MS;
    if (now_ms() < execution->hand_over_deadline_ms) {
        timer_start(&execution->timer, execution->loop, CHECK_EVERY_MS, request_cell, execution);
        return;
    }
    CLEANUP(free_pointer) char *why = xasprintf("cannot hand a job to a cell: %s", strerror(-result));
    on_refused(execution, why);
}

/* Once a chain has run job code, that code may be why its cell is of no use, so the host is not blamed. */
static void refuse_step(struct execution *execution, const char *cause) {
    const struct cell *cell = execution->assignment.chain->member.cell;
    CLEANUP(free_pointer) char *why = xasprintf("cannot hand a step to its cell: %s", cause);
    on_refused(execution, why);
    if (cell && cell->has_run_job_code)
        execution->report.host_fault = (struct host_fault){0};
}

static void on_granted(void *context, struct cell *cell) {
    struct execution *execution = context;
    const struct assignment *assignment = &execution->assignment;
    execution->started_ns = now_ns();
    execution->cpu_before_ns = cell_cpu_ns(cell);
    int result = access(cell->scratch, F_OK) < 0
                     ? -errno
                     : child_socket_send(&cell->socket, assignment->kind, assignment->payload,
                                         assignment->fds, assignment->fd_count);
    if (result < 0 && assignment->chain) {
        chain_cell_end_step(assignment->chain, 0);
        refuse_step(execution, strerror(-result));
        return;
    }
    if (result < 0) {
        cell_discard(cell);
        retry_hand_over(execution, result);
        return;
    }
    execution->cell = cell;
    execution->may_have_run = false;
    cell->state = CELL_RUNNING;
    cell->hooks = (struct cell_hooks){on_cell_event, execution};
    struct buf *texts[] = {&execution->report.outcome.out, &execution->report.outcome.err};
    for (int i = 0; i < 2; i++) {
        struct stream *stream = &execution->streams[i];
        *stream = (struct stream){.execution = execution, .text = texts[i]};
        watch_start(&stream->watch, execution->loop, cell->pipes[i], EPOLLIN, on_stream, stream);
    }
    if (!assignment->head_start)
        let_run(execution);
}

static void begin_step(struct execution *execution) {
    const struct assignment *step = &execution->assignment;
    int result = chain_cell_begin_step(step->chain, &step->limits, step->fds, step->frame_count,
                                       step->then == STEP_THEN_DIE, &execution->detail);
    if (result == -ENOMEM) {
        execution->stop_reason = STOP_INHERITED_MEMORY;
        timer_start(&execution->timer, execution->loop, 0, deliver, execution);
    } else if (result < 0) {
        refuse_step(execution, execution->detail.text);
    } else {
        execution->report.private_bytes = step->chain->zygote_bytes;
        on_granted(execution, step->chain->member.cell);
    }
}

struct execution *execution_start(struct loop *loop, struct pool *pool, const struct assignment *assignment,
                                  void (*done)(void *context, struct report *report), void *context) {
    struct execution *execution = xmalloc(sizeof *execution);
    *execution = (struct execution){
        .loop = loop,
        .pool = pool,
        .assignment = *assignment,
        .done = done,
        .context = context,
        .request = {on_granted, on_refused, execution},
        .report = {.output_limit =
                       (uint64_t)fmin(assignment->limits.of[LIMIT_OUTPUT_MB] * BYTES_PER_MB, UINT32_MAX)},
    };
    struct cell *kept = assignment->kept ? *assignment->kept : NULL;
    if (assignment->chain) {
        begin_step(execution);
    } else if (kept) {
        *assignment->kept = NULL;
        on_granted(execution, kept);
    } else {
        request_cell(execution);
    }
    return execution;
}

void execution_let_run(struct execution *execution) {
    execution->assignment.head_start = false;
    if (!execution->cell || execution->stop_reason)
        return;
    let_run(execution);
    /* The job is charged for being prepared, but not for a slow answer from Redis. */
    execution->started_ns = now_ns() - (cell_cpu_ns(execution->cell) - execution->cpu_before_ns);
}

void execution_cancel(struct execution *execution) {
    if (!execution)
        return;
    execution->done = NULL;
    if (!execution->checking)
        deliver(execution);
}
