#include "worker/supervisor/job/replay.h"

static void begin_step(void *context);

static void fail_early(struct replay *replay) {
    CLEANUP(report_free) struct report failure = replay->failure;
    replay->failure = (struct report){0};
    replay->done(replay->context, replay->index, &failure);
}

static void on_ran(void *context, struct report *report) {
    struct replay *replay = context;
    bool ok = report->outcome.status == STATUS_OK;
    inputs_free(&replay->inputs);
    if (ok && replay->step_done)
        replay->step_done(replay->context, replay->index, report);
    if (!ok || replay->index + 1 == replay->count) {
        replay->done(replay->context, replay->index, report);
        return;
    }
    replay->index++;
    begin_step(replay);
}

static void run_step(struct replay *replay, const int *frames) {
    enum step_end then = replay->index + 1 == replay->count ? replay->then : STEP_THEN_WAIT;
    if (replay->chain)
        cell_runner_run_step(&replay->runner, replay->chain, frames, true, then, on_ran, replay);
    else
        cell_runner_run_job(&replay->runner, frames, true, on_ran, replay);
}

static void on_gathered(void *context, bool complete) {
    struct replay *replay = context;
    if (complete)
        run_step(replay, replay->inputs.fds);
    else
        fail_early(replay);
}

static void begin_step(void *context) {
    struct replay *replay = context;
    const struct replay_step *step = &replay->steps[replay->index];
    struct cell_runner *runner = &replay->runner;
    runner->job = step->job;
    runner->pick = step->pick;
    /* A step gets no more than this worker's policy gives, whatever it had on another. */
    runner->limits = limits_overlay(runner->policy->limits, step->job->limits);
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        if (runner->limits.of[i] > runner->policy->limits.of[i])
            runner->limits.of[i] = runner->policy->limits.of[i];
    if (step->frames) {
        run_step(replay, step->frames);
        return;
    }
    replay->inputs = (struct inputs){replay->loader,           runner,      step->frame_ids,
                                     &replay->failure.outcome, on_gathered, replay};
    inputs_gather(&replay->inputs);
}

/* A cell that is lost later on is found out by the next step. */
static void ignore_change(void *context, struct chain_cell *chain) {
}

static void on_started(void *context, struct chain_cell *chain) {
    struct replay *replay = context;
    chain->hooks.changed = ignore_change;
    begin_step(replay);
}

/* The full zygote, if any step needs it. */
static struct pool *choose_pool(const struct replay *replay) {
    const struct cell_runner *runner = &replay->runner;
    struct pool *lean = pools_choose(runner->pools, runner->policy, (struct span){0}), *pool = lean;
    for (size_t i = 0; i < replay->count && pool == lean; i++)
        pool = cell_runner_choose_pool(runner, replay->steps[i].job);
    return pool;
}

void replay_start(struct replay *replay) {
    const struct cell_runner *model = replay->model;
    replay->runner = cell_runner_like(model);
    if (replay->chain)
        replay->chain->hooks.changed = ignore_change;
    /* A lone job needs no chain cell, and a spare is quicker. */
    if (replay->chain || (replay->count == 1 && replay->then == STEP_THEN_DIE))
        timer_start(&replay->timer, model->loop, 0, begin_step, replay);
    else
        replay->chain = chain_cell_start(model->loop, choose_pool(replay), replay->then == STEP_THEN_FREEZE,
                                         (struct chain_cell_hooks){on_started, replay});
}

void replay_free(struct replay *replay) {
    timer_stop(&replay->timer);
    cell_runner_free(&replay->runner);
    inputs_free(&replay->inputs);
    chain_cell_discard(replay->chain);
    report_free(&replay->failure);
    *replay = (struct replay){0};
}
