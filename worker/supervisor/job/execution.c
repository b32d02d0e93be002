#include "worker/supervisor/job/execution.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/task.h"
#include "base/tree.h"
#include "worker/supervisor/job/breach.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PATROL_MS = 25,
    LAST_WORDS_MS = 500,         /* between SIGXCPU and SIGKILL, for the cell to say its line */
    CHECKED_IN_LOOP = 256 << 10, /* a larger value is checked on a thread, so that other slots go on */
    PIPE_STEP = 64 << 10,
    MOST_REPLACEMENTS = 3, /* past that, the order itself may be what kills them */
};

struct stream {
    struct execution *execution;
    struct watch watch;
    struct buf *text;
};

struct execution {
    struct loop *loop;
    struct pool *pool;
    struct order order;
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
    bool told_to_go; /* its cell, or that needs no telling */

    enum breach breach; /* the first one stands */
    struct error detail;
    bool deaf;     /* the socket's bytes no longer make sense */
    bool checking; /* a thread has the report */
};

static void release_cell(struct execution *execution) {
    pool_withdraw(&execution->request);
    timer_stop(&execution->timer);
    watch_stop(&execution->streams[0].watch);
    watch_stop(&execution->streams[1].watch);
    if (execution->cell)
        cell_discard(execution->cell);
    execution->cell = NULL;
}

static void deliver(void *context) {
    struct execution *execution = context;
    if (execution->breach && execution->done) /* a cancelled job's code is already freed */
        breach_record(&execution->report.outcome, execution->breach, execution->detail.text,
                      &execution->order.limits, execution->order.code, execution->report.line);
    if (execution->done)
        execution->done(execution->context, &execution->report);
    release_cell(execution);
    report_free(&execution->report);
    free(execution);
}

static void kill_cell(void *context) {
    struct execution *execution = context;
    child_signal(&execution->cell->child, SIGKILL);
}

/* The outcome follows when the cell is dead. */
static void note_breach(struct execution *execution, enum breach breach, const char *detail) {
    if (execution->breach)
        return;
    execution->breach = breach;
    error_set(&execution->detail, "%s", detail);
    if (execution->report.ended)
        return;
    child_signal(&execution->cell->child, SIGXCPU);
    timer_start(&execution->timer, execution->loop, LAST_WORDS_MS, kill_cell, execution);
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
        note_breach(stream->execution, BREACH_OUTPUT, "printed text");
    }
    return got == sizeof bytes;
}

static void on_stream(void *context, uint32_t events) {
    read_stream(context);
}

static bool read_socket(struct execution *execution) {
    struct span bytes = channel_receive(&execution->cell->channel);
    struct error err;
    int result = execution->deaf ? 0 : report_feed(&execution->report, bytes, &err);
    if (result < 0) {
        execution->deaf = true;
        note_breach(execution, result == -EFBIG ? BREACH_OUTPUT : BREACH_FORGERY, err.text);
    }
    return bytes.len > 0;
}

static double seconds_since(int64_t then_ns, int64_t until_ns) {
    return until_ns > then_ns ? (double)(until_ns - then_ns) / (double)NS_PER_S : 0;
}

static double cpu_seconds(const struct execution *execution) {
    return seconds_since(execution->cpu_before_ns, cell_cpu_ns(execution->cell));
}

static void check_scratch(struct execution *execution) {
    const struct policy *policy = execution->order.policy;
    struct tree_size cap = {(uint64_t)(policy->scratch_mb * BYTES_PER_MB), (uint64_t)policy->scratch_files};
    struct tree_size size = tree_measure(execution->cell->scratch, cap);
    if (size.bytes <= cap.bytes && size.entries <= cap.entries)
        return;
    CLEANUP(free_pointer)
    char *which = size.bytes > cap.bytes
                      ? xasprintf("%g MB", policy->scratch_mb)
                      : xasprintf("%" PRIu64 " files, at most 32 folders deep", cap.entries);
    note_breach(execution, BREACH_SCRATCH, which);
}

static void patrol(void *context);

static void patrol_within(struct execution *execution, double seconds) {
    timer_start(&execution->timer, execution->loop, (int64_t)ceil(fmin(seconds * 1000, PATROL_MS)), patrol,
                execution);
}

static void patrol(void *context) {
    struct execution *execution = context;
    const double *limit = execution->order.limits.of;
    double wall_left = limit[LIMIT_WALL_S] - seconds_since(execution->started_ns, now_ns());
    patrol_within(execution, wall_left);
    if (cpu_seconds(execution) >= limit[LIMIT_CPU_S])
        note_breach(execution, BREACH_CPU, "");
    else if (wall_left <= 0)
        note_breach(execution, BREACH_WALL, "");
    else
        check_scratch(execution);
}

/* The kernel's own limits end a cell whose supervisor was too slow, or frozen. */
static void explain_death(struct execution *execution) {
    int status = execution->cell->exit_status;
    CLEANUP(free_pointer) char *how = child_describe_exit(status);
    if (cpu_seconds(execution) >= execution->order.limits.of[LIMIT_CPU_S])
        note_breach(execution, BREACH_CPU, "");
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ)
        note_breach(execution, BREACH_OUTPUT, "a file");
    else
        note_breach(execution, BREACH_DEATH, how);
}

static void check_value(void *context) {
    struct execution *execution = context;
    if (!execution->breach && report_check_value(&execution->report, &execution->detail) < 0)
        execution->breach = BREACH_FORGERY;
}

static void conclude(struct execution *execution) {
    struct outcome *outcome = &execution->report.outcome;
    for (int i = 0; i < 2; i++)
        while (read_stream(&execution->streams[i]))
            ;
    if (!execution->report.ended)
        explain_death(execution);
    else if (outcome->artifact_count > 0)
        check_scratch(execution);
    outcome->run_ms = seconds_since(execution->started_ns, now_ns()) * 1000;
    outcome->cpu_ms = cpu_seconds(execution) * 1000;
    outcome->peak_memory_mb = cell_peak_memory_mb(execution->cell);

    if (outcome->value.len <= CHECKED_IN_LOOP) {
        check_value(execution);
        deliver(execution);
        return;
    }
    release_cell(execution);
    execution->checking = true;
    task_start(execution->loop, check_value, deliver, execution);
}

static void request_cell(void *context) {
    struct execution *execution = context;
    pool_request(execution->pool, &execution->request);
}

/* A cell that died before it read its order, or the word to go, ran none of the job, so another can take its
 * place. */
static bool replace_cell(struct execution *execution) {
    bool unstarted = !execution->told_to_go || execution->cell->channel.left_unread;
    if (!unstarted || execution->breach || execution->replacements == MOST_REPLACEMENTS)
        return false;
    execution->replacements++;
    release_cell(execution);
    uint64_t output_limit = execution->report.output_limit;
    report_free(&execution->report);
    execution->report = (struct report){.output_limit = output_limit};
    timer_start(&execution->timer, execution->loop, 0, request_cell, execution);
    return true;
}

static void on_stirred(void *context, struct cell *cell) {
    struct execution *execution = context;
    /* A cell can write its result and die between two wakeups, and the death may reach us first. */
    while (read_socket(execution) && cell->state == CELL_DEAD)
        ;
    if (execution->report.ended || (cell->state == CELL_DEAD && !replace_cell(execution)))
        conclude(execution);
}

static void let_run(struct execution *execution) {
    /* Where the sending fails, the cell's death is about to be seen. */
    execution->told_to_go = execution->order.kind != CELL_JOB ||
                            channel_send(&execution->cell->channel, CELL_GO, (struct span){0}, NULL, 0) == 0;
    patrol_within(execution, execution->order.limits.of[LIMIT_WALL_S]);
}

static void on_granted(void *context, struct cell *cell) {
    struct execution *execution = context;
    const struct order *order = &execution->order;
    execution->started_ns = now_ns();
    execution->cpu_before_ns = cell_cpu_ns(cell);
    if (access(cell->scratch, F_OK) < 0 ||
        channel_send(&cell->channel, order->kind, order->payload, order->fds, order->fd_count) < 0) {
        /* The spare died or lost its folder as it waited, or the kernel is short of something. The job is not
         * at fault. */
        cell_discard(cell);
        timer_start(&execution->timer, execution->loop, PATROL_MS, request_cell, execution);
        return;
    }
    execution->cell = cell;
    execution->told_to_go = false;
    cell->state = CELL_RUNNING;
    cell->hooks = (struct cell_hooks){on_stirred, execution};
    struct buf *texts[] = {&execution->report.outcome.out, &execution->report.outcome.err};
    for (int i = 0; i < 2; i++) {
        struct stream *stream = &execution->streams[i];
        *stream = (struct stream){.execution = execution, .text = texts[i]};
        watch_start(&stream->watch, execution->loop, cell->pipes[i], EPOLLIN, on_stream, stream);
    }
    if (!order->held)
        let_run(execution);
}

struct execution *execution_start(struct loop *loop, struct pool *pool, const struct order *order,
                                  void (*done)(void *context, struct report *report), void *context) {
    struct execution *execution = xmalloc(sizeof *execution);
    *execution = (struct execution){
        .loop = loop,
        .pool = pool,
        .order = *order,
        .done = done,
        .context = context,
        .request = {on_granted, execution},
        .report = {.output_limit =
                       (uint64_t)fmin(order->limits.of[LIMIT_OUTPUT_MB] * BYTES_PER_MB, UINT32_MAX)},
    };
    request_cell(execution);
    return execution;
}

void execution_let_run(struct execution *execution) {
    execution->order.held = false;
    if (!execution->cell || execution->breach)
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
