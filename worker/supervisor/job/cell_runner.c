#include "worker/supervisor/job/cell_runner.h"

#include "schemas/job_files.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum {
    CALL_BASE_MB = 1024,
    CALL_MB_PER_INPUT_MB = 9, /* strings grow a good deal as they become Python objects */
    CALL_LEAST_S = 300,
};

struct cell_runner cell_runner_like(const struct cell_runner *model) {
    return (struct cell_runner){
        .loop = model->loop,
        .pools = model->pools,
        .compiled = model->compiled,
        .policy = model->policy,
        .host_threads = model->host_threads,
        .requeue = model->requeue,
        .owner = model->owner,
    };
}

bool cell_runner_requeue(struct cell_runner *runner, const struct host_fault *fault) {
    return runner->requeue && runner->requeue(runner->owner, fault);
}

/* Whatever else a hostile cell sends is left as it is, and `keep` then judges that. */
static void separate_forms(struct outcome *outcome) {
    struct wire_item pair = wire_read(buf_span(&outcome->value)), native, converted;
    if (pair.type != WIRE_ARRAY || pair.count != 2 || !wire_next_pair(&pair.body, &native, &converted))
        return;
    buf_add_span(&outcome->converted, converted.raw);
    memmove(outcome->value.data, native.raw.data, native.raw.len);
    outcome->value.len = native.raw.len;
}

static void on_done(void *context, struct report *report) {
    struct cell_runner *runner = context;
    runner->execution = NULL;
    if (runner->gets_both_forms && report->outcome.status == STATUS_OK)
        separate_forms(&report->outcome);
    if (runner->gets_compiled)
        compiled_keep(runner->compiled, &runner->compiled_key, report);
    runner->gets_both_forms = runner->gets_compiled = false;
    if (!host_fault_is_set(&report->host_fault) || !cell_runner_requeue(runner, &report->host_fault))
        runner->done(runner->context, report);
}

static void start(struct cell_runner *runner, struct pool *pool, struct assignment assignment,
                  cell_runner_callback *done, void *context) {
    assignment.payload = buf_span(&runner->payload);
    assignment.fds = (const void *)runner->fds.data;
    assignment.fd_count = runner->fds.len / sizeof(int);
    assignment.policy = runner->policy;
    runner->done = done;
    runner->context = context;
    runner->execution = execution_start(runner->loop, pool, &assignment, on_done, runner);
}

struct pool *cell_runner_choose_pool(const struct cell_runner *runner, const struct job *job) {
    /* A job's modules may import what its own code does not. */
    CLEANUP(buf_free) struct buf all = {0};
    for (size_t i = 0; i < job->file_count; i++) {
        if (job_path_is_module(job->files[i].path)) {
            buf_add_span(&all, job->files[i].content);
            buf_add_str(&all, "\n");
        }
    }
    if (all.len > 0)
        buf_add_span(&all, job->code);
    return pools_choose(runner->pools, runner->policy, all.len > 0 ? buf_span(&all) : job->code);
}

static void put_real_pick(struct buf *out, const struct job *job) {
    if (job_check_count(job) == 0) {
        wire_put_nil(out);
        return;
    }
    wire_put_map(out, 1 + (job->score.len > 0));
    wire_put_str(out, "checks");
    wire_put_array(out, job_check_count(job));
    for (enum check check = 0; check < CHECK_COUNT; check++)
        if (job->checks[check])
            wire_put_str(out, check_names[check]);
    if (job->score.len > 0) {
        wire_put_str(out, "score");
        wire_put_text(out, job->score);
    }
}

/* The scan of a step depends on the steps before it, and that of a job with files on its modules. */
static void put_compiled(struct buf *out, struct cell_runner *runner, bool is_step, bool quiet) {
    const struct compiled *known = NULL;
    if (runner->compiled && !is_step && runner->job->file_count == 0) {
        runner->compiled_key = compiled_key(runner->job, runner->policy, quiet);
        known = compiled_find(runner->compiled, &runner->compiled_key);
    }
    runner->gets_compiled = known && known->code.len == 0;
    if (known && known->code.len > 0)
        wire_put_bin(out, buf_span(&known->code));
    else
        wire_put_bool(out, runner->gets_compiled);
}

/* `chain` is NULL unless the job is a step. */
static struct assignment pack_job(struct cell_runner *runner, struct chain_cell *chain, const int *frames,
                                  bool quiet, enum step_end then) {
    const struct job *job = runner->job;
    struct buf *out = &runner->payload;
    out->len = runner->fds.len = 0;
    int64_t threads = runner->policy->threads;
    if (runner->host_threads > 0 && runner->host_threads < threads)
        threads = runner->host_threads;
    runner->gets_both_forms = job->keep[0] && job->tables != TABLES_NATIVE && !quiet;
    wire_put_map(out, 15);
    wire_put_str(out, "id");
    wire_put_str(out, job->id);
    wire_put_str(out, "then");
    wire_put_int(out, then);
    wire_put_str(out, "code");
    wire_put_text(out, job->code);
    wire_put_str(out, "policy");
    wire_put_str(out, runner->policy->name);
    wire_put_str(out, "seed");
    wire_put_int(out, job->seed);
    wire_put_str(out, "frames");
    wire_put_array(out, job->frame_count);
    for (size_t i = 0; i < job->frame_count; i++)
        wire_put_text(out, job->frames[i].variable);
    wire_put_str(out, "limits");
    limits_put(out, &runner->limits);
    wire_put_str(out, "threads");
    wire_put_int(out, threads);
    wire_put_str(out, "quiet");
    wire_put_bool(out, quiet);
    wire_put_str(out, "pick");
    if (quiet)
        wire_put_packed(out, runner->pick);
    else
        put_real_pick(out, job);
    /* A quiet run of a job with `keep` is for its frame alone. */
    wire_put_str(out, "tables");
    wire_put_str(out, table_form_names[job->keep[0] && quiet ? TABLES_NATIVE : job->tables]);
    wire_put_str(out, "with_native");
    wire_put_bool(out, runner->gets_both_forms);
    wire_put_str(out, "params");
    wire_put_packed(out, job->params);
    wire_put_str(out, "files");
    wire_put_packed(out, job->packed_files);
    wire_put_str(out, "compiled");
    put_compiled(out, runner, chain != NULL, quiet);
    buf_add(&runner->fds, frames, job_input_count(job) * sizeof(int));

    return (struct assignment){.kind = CELL_JOB,
                               .code = job->code,
                               .limits = runner->limits,
                               .threads = threads,
                               .keeps_files = !quiet,
                               .brings_files = job->file_count > 0,
                               .chain = chain,
                               .then = then,
                               .frame_count = job->frame_count};
}

void cell_runner_run_job(struct cell_runner *runner, const int *frames, bool quiet,
                         cell_runner_callback *done, void *context) {
    struct assignment assignment = pack_job(runner, NULL, frames, quiet, STEP_THEN_DIE);
    runner->pool = cell_runner_choose_pool(runner, runner->job);
    start(runner, runner->pool, assignment, done, context);
}

void cell_runner_run_step(struct cell_runner *runner, struct chain_cell *chain, const int *frames, bool quiet,
                          enum step_end then, cell_runner_callback *done, void *context) {
    struct assignment assignment = pack_job(runner, chain, frames, quiet, then);
    runner->pool = chain->pool;
    start(runner, runner->pool, assignment, done, context);
}

void cell_runner_head_start(struct cell_runner *runner, const int *frames, cell_runner_callback *done,
                            void *context) {
    struct assignment assignment = pack_job(runner, NULL, frames, false, STEP_THEN_DIE);
    runner->pool = cell_runner_choose_pool(runner, runner->job);
    assignment.head_start = true;
    start(runner, runner->pool, assignment, done, context);
}

static struct limits call_limits(const struct policy *policy, const int *inputs, size_t count) {
    double bytes = 0;
    for (size_t i = 0; i < count; i++) {
        struct stat info = {0};
        fstat(inputs[i], &info);
        bytes += (double)info.st_size;
    }
    double mb = CALL_BASE_MB + CALL_MB_PER_INPUT_MB * ceil(bytes / BYTES_PER_MB);
    return (struct limits){{
        [LIMIT_MEMORY_MB] = mb,
        [LIMIT_OUTPUT_MB] = mb,
        [LIMIT_CPU_S] = fmax(policy->limits.of[LIMIT_CPU_S], CALL_LEAST_S),
        [LIMIT_WALL_S] = fmax(policy->limits.of[LIMIT_WALL_S], CALL_LEAST_S),
    }};
}

void cell_runner_call(struct cell_runner *runner, const char *name, struct span args, const int *inputs,
                      size_t count, int out, cell_runner_callback *done, void *context) {
    struct limits limits = call_limits(runner->policy, inputs, count);
    struct buf *payload = &runner->payload;
    payload->len = runner->fds.len = 0;
    wire_put_map(payload, 4);
    wire_put_str(payload, "call");
    wire_put_str(payload, name);
    wire_put_str(payload, "args");
    wire_put_packed(payload, args);
    wire_put_str(payload, "inputs");
    wire_put_int(payload, (int64_t)count);
    wire_put_str(payload, "limits");
    limits_put(payload, &limits);
    buf_add(&runner->fds, inputs, count * sizeof(int));
    if (out >= 0)
        buf_add(&runner->fds, &out, sizeof out);

    struct pool *lean = pools_choose(runner->pools, runner->policy, (struct span){0});
    start(runner, lean, (struct assignment){.kind = CELL_CALL, .limits = limits, .kept = runner->kept}, done,
          context);
}

void cell_runner_free(struct cell_runner *runner) {
    execution_cancel(runner->execution);
    buf_free(&runner->payload);
    buf_free(&runner->fds);
    *runner = (struct cell_runner){0};
}
