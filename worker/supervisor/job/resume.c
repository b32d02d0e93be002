#include "worker/supervisor/job/resume.h"

#include "worker/supervisor/job/stop_reason.h"

#include <stdlib.h>
#include <string.h>

static struct resume *started; /* in all slots */

static void find_checkpoint(void *context);
static void replay_from_nearest(struct resume *resume);

static bool is_rebuilding(const struct resume *resume) {
    return resume->state >= RESUME_FETCHING;
}

static bool wants_the_same(const struct resume *a, const struct resume *b) {
    return a != b && strcmp(a->lease->after_key, b->lease->after_key) == 0 &&
           strcmp(a->lease->job.run, b->lease->job.run) == 0;
}

static struct checkpoint *find_held(const struct resume *resume, const char *key) {
    return checkpoints_find(resume->checkpoints, resume->lease->job.run, key);
}

/* Ends this slot's rebuild, and lets those that waited for it look again. */
static void end_rebuild(struct resume *resume, bool held) {
    const struct lease *lease = resume->lease;
    resume->state = RESUME_IDLE;
    consumer_note_checkpoint(resume->consumer, lease->after_key, held);
    for (struct resume *other = started; other; other = other->next)
        if (other->state == RESUME_WAITING && wants_the_same(resume, other)) {
            other->alone |= resume->alone;
            timer_start(&other->timer, resume->runner->loop, 0, find_checkpoint, other);
        }
}

static void ignore_change(void *context, struct chain_cell *chain) {
}

static void hand_over(struct resume *resume, struct chain_cell *chain) {
    resume->state = RESUME_IDLE;
    resume->chain = NULL;
    chain->hooks.changed = ignore_change;
    if (resume->lease->after_key[0])
        resume->resumed = resume->replayed ? RESUMED_REPLAY : RESUMED_MEMORY;
    if (resume->resumed == RESUMED_MEMORY)
        checkpoints_stats(resume->checkpoints)->hits++;
    resume->done(resume->context, chain);
}

static void give_up(struct resume *resume, enum status status, const char *why) {
    CLEANUP(free_pointer)
    char *message =
        xasprintf("after: the checkpoint \"%s\" had to be rebuilt, but %s", resume->lease->job.after, why);
    outcome_refuse(resume->outcome, status, status == STATUS_INVALID ? "InvalidJob" : "Crash", message,
                   "This job's code did not run. Continue from an earlier checkpoint, or start a new chain.");
    end_rebuild(resume, false);
    resume->done(resume->context, NULL);
}

static void note_differences(struct resume *resume) {
    if (resume->differing == 0)
        return;
    CLEANUP(buf_free) struct buf note = {0};
    buf_printf(&note, "The checkpoint \"%s\" was rebuilt by running its steps again, and the step \"%s\"",
               resume->lease->job.after, resume->ancestry->steps[resume->first_differing].job.id);
    if (resume->differing > 1)
        buf_printf(&note, " and %zu more", resume->differing - 1);
    buf_add_str(&note,
                " gave a different value than the first time, so variables may differ too. The usual cause "
                "is code that reads the clock or draws true entropy.");
    free(resume->note);
    resume->note = xstrdup(buf_str(&note));
}

static void on_step_replayed(void *context, size_t index, const struct report *report) {
    struct resume *resume = context;
    index += resume->first_step;
    struct hash value = hash_of(buf_span(&report->outcome.value));
    if (strcmp(value.text, resume->ancestry->steps[index].value_hash.text) != 0 && resume->differing++ == 0)
        resume->first_differing = index;
}

static void give_up_on_step(struct resume *resume, size_t index, const struct report *report) {
    enum status status = report->outcome.status;
    CLEANUP(free_pointer) char *failure = report_describe_failure(report);
    CLEANUP(free_pointer)
    char *why = xasprintf("its step \"%s\" now ends %s: %s", resume->steps[index].job->id,
                          status_names[status], failure);
    /* A limit or a crash may be the host's doing, and `crashed` leaves a dead letter to try again. */
    bool may_pass = status == STATUS_LIMIT || status == STATUS_CRASHED;
    give_up(resume, may_pass ? STATUS_CRASHED : STATUS_INVALID, why);
}

static void on_replayed(void *context, size_t index, struct report *report) {
    struct resume *resume = context;
    if (report->outcome.status != STATUS_OK) {
        give_up_on_step(resume, index, report);
        return;
    }
    note_differences(resume);
    struct checkpoint_label label = {resume->steps[index].job, resume->lease->after_key,
                                     resume->runner->policy, resume->note};
    struct chain_cell *chain = resume->replay.chain;
    resume->replay.chain = NULL;
    replay_free(&resume->replay);
    resume->alone =
        resume->alone || report->obstacle || checkpoints_hold(resume->checkpoints, &label, chain) < 0;
    end_rebuild(resume, !resume->alone);
    if (resume->alone)
        hand_over(resume, chain);
    else
        find_checkpoint(resume);
}

static void start_replay(struct resume *resume) {
    size_t count = resume->ancestry->count - resume->first_step;
    resume->steps = xrealloc(resume->steps, count * sizeof *resume->steps);
    for (size_t i = 0; i < count; i++) {
        const struct ancestor *ancestor = &resume->ancestry->steps[resume->first_step + i];
        resume->steps[i] = (struct replay_step){&ancestor->job, ancestor->frame_ids};
    }
    resume->state = RESUME_REPLAYING;
    resume->replayed = true;
    resume->differing = 0;
    checkpoints_stats(resume->checkpoints)->rebuilds++;
    resume->replay = (struct replay){
        .model = resume->runner,
        .loader = resume->loader,
        .steps = resume->steps,
        .count = count,
        .chain = resume->chain,
        .then = resume->alone ? STEP_THEN_WAIT : STEP_THEN_FREEZE,
        .step_done = on_step_replayed,
        .done = on_replayed,
        .context = resume,
    };
    resume->chain = NULL;
    replay_start(&resume->replay);
}

static void on_forked(void *context, struct chain_cell *chain) {
    struct resume *resume = context;
    if (chain->state == CHAIN_LOST && resume->from) {
        struct checkpoint *checkpoint = find_held(resume, resume->from);
        if (checkpoint)
            checkpoint_evict(checkpoint, chain->why_lost.text);
        chain_cell_discard(chain);
        resume->chain = NULL;
        resume->alone |= resume->replayed;
        free_pointer(&resume->note);
        if (resume->state == RESUME_FORKING)
            find_checkpoint(resume);
        else
            replay_from_nearest(resume);
    } else if (resume->state == RESUME_FORKING) {
        hand_over(resume, chain);
    } else {
        start_replay(resume);
    }
}

static void fork_checkpoint(struct resume *resume, struct checkpoint *checkpoint, const char *key) {
    free_pointer(&resume->note);
    if (checkpoint_note(checkpoint) && resume->state == RESUME_FORKING)
        resume->note = xstrdup(checkpoint_note(checkpoint));
    resume->from = key;
    resume->chain = checkpoint_branch(checkpoint, (struct chain_cell_hooks){on_forked, resume});
    if (resume->chain->state == CHAIN_READY)
        on_forked(resume, resume->chain);
}

/* Only the steps since the nearest checkpoint that is still held have to run again. */
static void replay_from_nearest(struct resume *resume) {
    for (resume->first_step = resume->ancestry->count - 1; resume->first_step > 0; resume->first_step--) {
        const char *key = resume->ancestry->steps[resume->first_step - 1].key;
        struct checkpoint *checkpoint = find_held(resume, key);
        /* One that came out differently when it was rebuilt is not what the later steps started from. */
        if (checkpoint && !checkpoint_note(checkpoint)) {
            resume->state = RESUME_FORKING_ANCESTOR;
            fork_checkpoint(resume, checkpoint, key);
            return;
        }
    }
    start_replay(resume);
}

static void on_fetched(void *context, struct ancestry *ancestry) {
    struct resume *resume = context;
    resume->fetch = NULL;
    ancestry_free(resume->ancestry);
    resume->ancestry = ancestry;
    if (ancestry->incomplete || ancestry->count == 0)
        give_up(resume, STATUS_INVALID, ancestry->incomplete ? ancestry->incomplete : "its record is gone");
    else
        replay_from_nearest(resume);
}

static void find_checkpoint(void *context) {
    struct resume *resume = context;
    struct checkpoint *checkpoint = find_held(resume, resume->lease->after_key);
    if (checkpoint) {
        resume->state = RESUME_FORKING;
        fork_checkpoint(resume, checkpoint, resume->lease->after_key);
        return;
    }
    resume->state = RESUME_WAITING;
    timer_stop(&resume->timer);
    for (const struct resume *other = started; other && !resume->alone; other = other->next)
        if (is_rebuilding(other) && !other->alone && wants_the_same(resume, other))
            return;
    resume->state = RESUME_FETCHING;
    resume->fetch = consumer_fetch_ancestry(resume->consumer, resume->lease, false, on_fetched, resume);
}

void resume_start(struct resume *resume) {
    const struct cell_runner *runner = resume->runner;
    bool may_hold = checkpoints_stats(resume->checkpoints)->count_cap > 0;
    resume->next = started;
    started = resume;
    resume->alone = !may_hold;
    if (resume->lease->after_key[0]) {
        find_checkpoint(resume);
        return;
    }
    resume->state = RESUME_FORKING;
    resume->chain = chain_cell_start(runner->loop, cell_runner_choose_pool(runner, runner->job), may_hold,
                                     (struct chain_cell_hooks){on_forked, resume});
}

void resume_free(struct resume *resume) {
    struct resume **link = &started;
    while (*link && *link != resume)
        link = &(*link)->next;
    if (*link)
        *link = resume->next;
    if (is_rebuilding(resume))
        end_rebuild(resume, false);
    timer_stop(&resume->timer);
    if (resume->fetch)
        consumer_cancel_fetch(resume->fetch);
    replay_free(&resume->replay);
    chain_cell_discard(resume->chain);
    ancestry_free(resume->ancestry);
    free(resume->steps);
    free(resume->note);
    *resume = (struct resume){0};
}
