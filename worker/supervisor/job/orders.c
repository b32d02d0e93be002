#include "worker/supervisor/job/orders.h"

#include <math.h>
#include <sys/stat.h>

enum {
    CALL_BASE_MB = 1024,
    CALL_MB_PER_INPUT_MB = 8, /* strings grow a good deal as they become Python objects */
    CALL_LEAST_S = 300,
};

static void on_done(void *context, struct report *report) {
    struct orders *orders = context;
    orders->execution = NULL;
    orders->done(orders->context, report);
}

static void start(struct orders *orders, struct pool *pool, struct order order, orders_callback *done,
                  void *context) {
    order.payload = buf_span(&orders->payload);
    order.fds = (const void *)orders->fds.data;
    order.fd_count = orders->fds.len / sizeof(int);
    order.policy = orders->policy;
    orders->done = done;
    orders->context = context;
    orders->execution = execution_start(orders->loop, pool, &order, on_done, orders);
}

void orders_run_job(struct orders *orders, const int *frames, bool quiet, orders_callback *done,
                    void *context) {
    const struct job *job = orders->job;
    struct buf *out = &orders->payload;
    out->len = orders->fds.len = 0;
    wire_put_map(out, 7);
    wire_put_str(out, "code");
    wire_put_text(out, job->code);
    wire_put_str(out, "policy");
    wire_put_str(out, orders->policy->name);
    wire_put_str(out, "seed");
    wire_put_int(out, job->seed);
    wire_put_str(out, "frames");
    wire_put_array(out, job->frame_count);
    for (size_t i = 0; i < job->frame_count; i++)
        wire_put_text(out, job->frames[i].variable);
    wire_put_str(out, "limits");
    limits_put(out, &orders->limits);
    wire_put_str(out, "quiet");
    wire_put_bool(out, quiet);
    wire_put_str(out, "params");
    wire_put_packed(out, job->params);
    buf_add(&orders->fds, frames, job->frame_count * sizeof(int));

    orders->pool = pools_choose(orders->pools, orders->policy, job->code);
    struct order order = {
        .kind = CELL_JOB, .code = job->code, .limits = orders->limits, .held = orders->held};
    start(orders, orders->pool, order, done, context);
}

void orders_let_run(struct orders *orders) {
    orders->held = false;
    execution_let_run(orders->execution);
}

static struct limits call_limits(const struct policy *policy, const int *inputs, size_t count) {
    double mb = CALL_BASE_MB;
    for (size_t i = 0; i < count; i++) {
        struct stat info = {0};
        fstat(inputs[i], &info);
        mb += CALL_MB_PER_INPUT_MB * ceil((double)info.st_size / BYTES_PER_MB);
    }
    return (struct limits){{
        [LIMIT_MEMORY_MB] = mb,
        [LIMIT_OUTPUT_MB] = mb,
        [LIMIT_CPU_S] = fmax(policy->limits.of[LIMIT_CPU_S], CALL_LEAST_S),
        [LIMIT_WALL_S] = fmax(policy->limits.of[LIMIT_WALL_S], CALL_LEAST_S),
    }};
}

void orders_call(struct orders *orders, const char *name, struct span args, const int *inputs, size_t count,
                 int out, orders_callback *done, void *context) {
    struct limits limits = call_limits(orders->policy, inputs, count);
    struct buf *payload = &orders->payload;
    payload->len = orders->fds.len = 0;
    wire_put_map(payload, 4);
    wire_put_str(payload, "call");
    wire_put_str(payload, name);
    wire_put_str(payload, "args");
    wire_put_packed(payload, args);
    wire_put_str(payload, "inputs");
    wire_put_int(payload, (int64_t)count);
    wire_put_str(payload, "limits");
    limits_put(payload, &limits);
    buf_add(&orders->fds, inputs, count * sizeof(int));
    if (out >= 0)
        buf_add(&orders->fds, &out, sizeof out);

    struct pool *lean = pools_choose(orders->pools, orders->policy, (struct span){0});
    start(orders, lean, (struct order){.kind = CELL_CALL, .limits = limits}, done, context);
}

void orders_free(struct orders *orders) {
    execution_cancel(orders->execution);
    orders->execution = NULL;
    buf_free(&orders->payload);
    buf_free(&orders->fds);
}
