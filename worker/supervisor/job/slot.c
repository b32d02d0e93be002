#include "worker/supervisor/job/slot.h"

#include "base/log.h"
#include "schemas/frame.h"
#include "schemas/job_files.h"
#include "schemas/job_params.h"
#include "schemas/value.h"
#include "worker/supervisor/checks/verdict.h"
#include "worker/supervisor/job/stop_reason.h"
#include "worker/supervisor/job/window.h"

/* The states that may follow each state. Any state may also be followed by SLOT_FREE. */
static const unsigned next_states[] = {
    [SLOT_FREE] = 1U << SLOT_HEAD_START | 1U << SLOT_GATHERING,
    [SLOT_HEAD_START] = 1U << SLOT_ENDED_EARLY | 1U << SLOT_RESERVED | 1U << SLOT_RUNNING,
    [SLOT_ENDED_EARLY] = 0,
    [SLOT_RESERVED] = 1U << SLOT_GATHERING,
    [SLOT_GATHERING] = 1U << SLOT_RESUMING | 1U << SLOT_RUNNING,
    [SLOT_RESUMING] = 1U << SLOT_RUNNING,
    [SLOT_RUNNING] = 1U << SLOT_CHECKING,
    [SLOT_CHECKING] = 0,
};

static void set_state(struct slot *slot, enum slot_state state) {
    if (state != SLOT_FREE && !(next_states[slot->state] & 1U << state))
        log_event(LOG_ERROR, "slot.wrong_state", "a slot went from state %d to %d, which is a bug in paddock",
                  slot->state, state);
    slot->state = state;
}

bool slot_is_claimed(const struct slot *slot) {
    return slot->state == SLOT_GATHERING || slot->state == SLOT_RESUMING || slot->state == SLOT_RUNNING ||
           slot->state == SLOT_CHECKING;
}

static void put_isolation(struct buf *out, const struct policy *policy, int landlock_abi) {
    wire_put_map(out, 5);
    wire_put_str(out, "scan");
    wire_put_bool(out, policy->scan);
    wire_put_str(out, "whitelist");
    wire_put_bool(out, policy->whitelist);
    wire_put_str(out, "limits");
    wire_put_bool(out, true);
    wire_put_str(out, "landlock");
    wire_put_int(out, landlock_abi);
    wire_put_str(out, "seccomp");
    wire_put_bool(out, true);
}

static void put_provenance(struct buf *out, const struct slot *slot) {
    const struct job *job = &slot->lease->job;
    const struct cell_runner *runner = &slot->runner;
    struct pool *pool =
        runner->pool ? runner->pool : pools_choose(runner->pools, runner->policy, span_of(NULL));
    wire_put_map(out, 10 + (job->file_count > 0) + (job->after[0] != '\0') +
                          (slot->outcome.resumed != RESUMED_NOT));
    if (job->after[0]) {
        wire_put_str(out, "after");
        wire_put_str(out, job->after);
    }
    if (slot->outcome.resumed != RESUMED_NOT) {
        wire_put_str(out, "resumed");
        wire_put_str(out, slot->outcome.resumed == RESUMED_MEMORY ? "memory" : "replay");
    }
    wire_put_str(out, "code");
    wire_put_str(out, hash_of(job->code).text);
    wire_put_str(out, "frames");
    wire_put_map(out, job->frame_count);
    for (size_t i = 0; i < job->frame_count; i++) {
        wire_put_text(out, job->frames[i].variable);
        window_put_reference(out, &slot->lease->frame_ids[i], &job->frames[i]);
    }
    if (job->file_count > 0) {
        wire_put_str(out, "files");
        job_files_put_hashes(out, job);
    }
    wire_put_str(out, "params");
    job_params_put(out, job);
    wire_put_str(out, "policy");
    wire_put_str(out, runner->policy->name);
    wire_put_str(out, "policy_hash");
    wire_put_str(out, runner->policy->hash.text);
    wire_put_str(out, "limits");
    limits_put(out, &runner->limits);
    wire_put_str(out, "seed");
    wire_put_int(out, job->seed);
    wire_put_str(out, "versions");
    wire_put_packed(out,
                    slot->outcome.versions.len ? buf_span(&slot->outcome.versions) : pool_versions(pool));
    wire_put_str(out, "worker");
    wire_put_str(out, slot->shared->worker);
    wire_put_str(out, "isolation");
    put_isolation(out, runner->policy, slot->shared->landlock_abi);
}

static void note_not_held(struct slot *slot, const char *cause) {
    CLEANUP(free_pointer)
    char *note =
        xasprintf("This step %s, so its state cannot be held in memory. A job that continues it will "
                  "first run it again.",
                  cause);
    outcome_add_note(&slot->outcome, note);
}

/* Comes last, so that a job that is cancelled during its checks leaves nothing. */
static void hold_checkpoint(struct slot *slot) {
    struct checkpoint_label label = {&slot->lease->job, slot->lease->key, slot->runner.policy};
    int result = checkpoints_hold(slot->shared->checkpoints, &label, slot->chain);
    slot->outcome.checkpoint_held = result == 0;
    if (result == 0)
        slot->chain = NULL;
    else if (result == -EFBIG)
        note_not_held(slot, "leaves more than the worker's --checkpoint-mb");
}

static void finish(void *context) {
    struct slot *slot = context;
    struct lease *lease = slot->lease;
    slot->outcome.resumed = slot->resume.resumed;
    if (slot->resume.resumed != RESUMED_NOT && slot->resume.note)
        outcome_add_note(&slot->outcome, slot->resume.note);
    if (slot->chain && slot->outcome.status == STATUS_OK)
        hold_checkpoint(slot);
    verdicts_set_unchecked(&slot->outcome, &lease->job,
                           "the job did not end ok, so there is no value to compare");
    if (slot->runner.policy)
        put_provenance(&slot->outcome.provenance, slot);
    CLEANUP(outcome_free) struct outcome outcome = slot->outcome;
    slot->outcome = (struct outcome){0};
    slot_clear(slot);
    slot->shared->finished(slot->shared->context, lease, &outcome);
}

static void check_keepable(struct outcome *outcome) {
    struct wire_item value = wire_read(buf_span(&outcome->value));
    struct span summary;
    struct error err;
    if (value.type != WIRE_EXT || value.integer != VALUE_TABLE)
        error_set(&err, "the value is %s",
                  value.type == WIRE_EXT ? "something else" : wire_type_name(value.type));
    else if (frame_check(value.body, &summary, &err) == 0)
        return;
    error_set(&err, "`keep` stores a DataFrame or a Series, but %s", err.text);
    outcome_refuse(outcome, STATUS_ERROR, "TypeError", err.text, "Set `result` to one DataFrame or Series.");
}

static enum step_end end_of_step(const struct slot *slot) {
    bool may_freeze = slot->lease->job.checkpoint && chain_cell_may_freeze(slot->chain);
    return may_freeze ? STEP_THEN_FREEZE : STEP_THEN_DIE;
}

/* Keeps the step's cell only if that can become a checkpoint. */
static void end_step(struct slot *slot, enum fork_obstacle obstacle) {
    static const char *const causes[OBSTACLE_COUNT] = {
        [OBSTACLE_THREAD] = "left a thread running, or a library's pool of threads",
        [OBSTACLE_SHARED_MAPPING] = "left a file mapped into memory, as np.memmap and SQLite's WAL mode do",
        [OBSTACLE_PIPE] = "left a pipe, a socket or an event loop open",
        [OBSTACLE_NAMELESS_FILE] = "still uses a temporary or deleted file",
        [OBSTACLE_LISTING] = "is in the middle of listing a folder",
        [OBSTACLE_CLOSED_STREAM] = "closed a standard stream",
    };
    bool wanted = slot->outcome.status == STATUS_OK && end_of_step(slot) == STEP_THEN_FREEZE;
    if (wanted && obstacle)
        note_not_held(slot, causes[obstacle]);
    if (!wanted || obstacle) {
        chain_cell_discard(slot->chain);
        slot->chain = NULL;
    }
}

static void start_checks(struct slot *slot, struct report *report) {
    const struct slot_context *shared = slot->shared;
    struct checker_options options = {
        .consumer = shared->consumer,
        .loader = shared->loader,
        .policies = shared->policies,
        .lender = shared->lender,
        .lease = slot->lease,
        .model = &slot->runner,
        .outcome = &slot->outcome,
        .done = finish,
        .context = slot,
    };
    set_state(slot, SLOT_CHECKING);
    slot->checker = checker_start(&options, report);
}

static void on_ran(void *context, struct report *report) {
    struct slot *slot = context;
    const struct job *job = &slot->lease->job;
    slot->outcome = report->outcome;
    report->outcome = (struct outcome){0};
    if (slot->state == SLOT_HEAD_START) {
        set_state(slot, SLOT_ENDED_EARLY);
        return;
    }
    live_finish(&slot->live, &slot->outcome);
    if (slot->outcome.status == STATUS_OK && job->keep[0])
        check_keepable(&slot->outcome);
    if (slot->chain)
        end_step(slot, report->obstacle);
    if (slot->outcome.status == STATUS_OK && job_check_count(job) > 0) {
        start_checks(slot, report);
    } else {
        finish(slot);
    }
}

static void on_resumed(void *context, struct chain_cell *chain) {
    struct slot *slot = context;
    if (!chain) {
        finish(slot);
        return;
    }
    set_state(slot, SLOT_RUNNING);
    slot->chain = chain;
    live_start(&slot->live, slot->shared->consumer, slot->lease, &slot->runner);
    cell_runner_run_step(&slot->runner, chain, slot->inputs.fds, false, end_of_step(slot), on_ran, slot);
}

static bool is_step(const struct lease *lease) {
    return lease->job.checkpoint || lease->job.after[0];
}

static void on_gathered(void *context, bool complete) {
    struct slot *slot = context;
    const struct slot_context *shared = slot->shared;
    if (complete && is_step(slot->lease)) {
        set_state(slot, SLOT_RESUMING);
        slot->resume = (struct resume){shared->checkpoints, shared->consumer, shared->loader, &slot->runner,
                                       slot->lease,         &slot->outcome,   on_resumed,     slot};
        resume_start(&slot->resume);
    } else if (complete) {
        set_state(slot, SLOT_RUNNING);
        live_start(&slot->live, slot->shared->consumer, slot->lease, &slot->runner);
        cell_runner_run_job(&slot->runner, slot->inputs.fds, false, on_ran, slot);
    } else {
        finish(slot);
    }
}

static bool on_host_fault(void *owner, const struct host_fault *fault) {
    struct slot *slot = owner;
    struct lease *lease = slot->lease;
    if (slot->state == SLOT_HEAD_START) {
        cell_runner_free(&slot->runner);
        inputs_free(&slot->inputs);
        set_state(slot, SLOT_RESERVED);
        return true;
    }
    if (!health_note_fault(slot->shared->health, fault, &lease->job))
        return false;
    slot_clear(slot);
    slot->shared->requeue(slot->shared->context, lease, fault->why.text);
    return true;
}

static int take_job(struct slot *slot, struct lease *lease, struct error *err) {
    const struct slot_context *shared = slot->shared;
    slot->lease = lease;
    /* Another worker, set up differently, may have admitted it; and a replay may have changed its limits. */
    const struct policy *policy = policy_set_find(shared->policies, lease->job.policy, err);
    if (!policy || limits_within(&lease->job.limits, &policy->limits, err) < 0)
        return -EINVAL;
    slot->runner = (struct cell_runner){shared->loop,
                                        shared->pools,
                                        &lease->job,
                                        policy,
                                        limits_overlay(policy->limits, lease->job.limits),
                                        shared->host_threads,
                                        on_host_fault,
                                        slot,
                                        shared->compiled};
    slot->inputs =
        (struct inputs){shared->loader, &slot->runner, lease->frame_ids, &slot->outcome, on_gathered, slot};
    return 0;
}

bool slot_head_start(struct slot *slot, struct lease *lease) {
    struct error err;
    if (is_step(lease) || take_job(slot, lease, &err) < 0 || !inputs_open_cached(&slot->inputs)) {
        slot_clear(slot);
        return false;
    }
    set_state(slot, SLOT_HEAD_START);
    cell_runner_head_start(&slot->runner, slot->inputs.fds, on_ran, slot);
    return true;
}

static void start_afresh(struct slot *slot, struct lease *lease) {
    struct error err;
    set_state(slot, SLOT_GATHERING);
    if (take_job(slot, lease, &err) < 0) {
        outcome_refuse(&slot->outcome, STATUS_INVALID, "InvalidJob", err.text, NULL);
        finish(slot);
    } else {
        inputs_gather(&slot->inputs);
    }
}

void slot_start(struct slot *slot, struct lease *lease) {
    if (slot->state == SLOT_HEAD_START) {
        set_state(slot, SLOT_RUNNING);
        live_start(&slot->live, slot->shared->consumer, slot->lease, &slot->runner);
        execution_let_run(slot->runner.execution);
    } else if (slot->state == SLOT_ENDED_EARLY) {
        finish(slot);
    } else {
        start_afresh(slot, lease);
    }
}

void slot_cancel(struct slot *slot) {
    struct outcome *outcome = &slot->outcome;
    if (slot->state == SLOT_RUNNING && slot->runner.execution) {
        const struct outcome *so_far = execution_so_far(slot->runner.execution);
        buf_add_span(&outcome->out, buf_span(&so_far->out));
        buf_add_span(&outcome->err, buf_span(&so_far->err));
        outcome->run_ms = so_far->run_ms;
        outcome->cpu_ms = so_far->cpu_ms;
        outcome->peak_memory_mb = so_far->peak_memory_mb;
    }
    outcome_cancel(outcome);
    finish(slot);
}

void slot_clear(struct slot *slot) {
    live_clear(&slot->live);
    resume_free(&slot->resume);
    cell_runner_free(&slot->runner);
    chain_cell_discard(slot->chain);
    slot->chain = NULL;
    checker_free(slot->checker);
    slot->checker = NULL;
    inputs_free(&slot->inputs);
    outcome_free(&slot->outcome);
    slot->outcome = (struct outcome){0};
    slot->lease = NULL;
    set_state(slot, SLOT_FREE);
}
