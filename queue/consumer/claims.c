#include "queue/consumer/claims.h"

#include "base/log.h"
#include "queue/consumer/needs.h"

#include <stdio.h>
#include <string.h>

/* A claim, as `grant` in lib/claims.lua and `claim_ahead` in lib/choosing.lua give it. */
enum claim_field {
    CLAIM_MESSAGE, /* The bytes, or their position, from 1, among the messages that the call admitted. */
    CLAIM_RUN,
    CLAIM_ID,
    CLAIM_SEED,
    CLAIM_ATTEMPT,
    CLAIM_REPLAY,
    CLAIM_WAITED_US,
    CLAIM_LIMITS,
    CLAIM_FRAMES,
    CLAIM_ALONE,
    CLAIM_CHAIN, /* Packed {key, after_key, depth, policy}, or empty for a job that is in no chain. */
};

static int read_job(struct local_job *local, redisReply *const *claim, struct error *err) {
    struct job *job = &local->lease.job;
    int result = job_parse(buf_span(&local->message), job, err);
    snprintf(job->id, sizeof job->id, "%s", claim[CLAIM_ID]->str);
    job->seed = claim[CLAIM_SEED]->integer;
    struct span policy = wire_get_str(wire_read(answer_span(claim[CLAIM_CHAIN])), "policy");
    if (policy.data)
        snprintf(job->policy, sizeof job->policy, "%.*s", SPAN_ARGS(policy));
    struct limits changed = {0};
    if (result < 0 || limits_parse(wire_read(answer_span(claim[CLAIM_LIMITS])), &changed, err) < 0)
        return -EINVAL;
    if (job->after[0] && !local->lease.after_key[0])
        return fail(err, EINVAL,
                    "a client of version 0.1.0 replayed the job before it had its checkpoint \"%s\"; replay "
                    "it with a later one",
                    job->after);
    local->lease.frame_ids = frame_ids_parse(claim[CLAIM_FRAMES]->str, job->frame_count);
    if (!local->lease.frame_ids)
        return fail(err, EINVAL, "the job's frames were not resolved when it was admitted");
    job->limits = limits_overlay(job->limits, changed);
    return 0;
}

static void take_claim(struct control_call *call, struct local_job *job, redisReply *const *claim) {
    job->claimed_ns = now_ns();
    job->lease.attempt = claim[CLAIM_ATTEMPT]->integer;
    job->lease.replay = claim[CLAIM_REPLAY]->integer;
    job->lease.queue_ms = (double)claim[CLAIM_WAITED_US]->integer / 1000;
    job->name = xasprintf("%s:%s", claim[CLAIM_RUN]->str, claim[CLAIM_ID]->str);
    job->runs_alone = claim[CLAIM_ALONE]->integer;
    struct wire_item chain = wire_read(answer_span(claim[CLAIM_CHAIN]));
    snprintf(job->lease.key, sizeof job->lease.key, "%.*s", SPAN_ARGS(wire_get_str(chain, "key")));
    snprintf(job->lease.after_key, sizeof job->lease.after_key, "%.*s",
             SPAN_ARGS(wire_get_str(chain, "after_key")));
    job->lease.depth = wire_get(chain, "depth").integer;
    memcpy(job->token, call->token, sizeof job->token);
    if (claim[CLAIM_MESSAGE]->type == REDIS_REPLY_INTEGER)
        job->message = buf_take(&call->messages[claim[CLAIM_MESSAGE]->integer - 1]);
    else
        buf_add_span(&job->message, answer_span(claim[CLAIM_MESSAGE]));
    TAILQ_INSERT_TAIL(&call->control->core->jobs, job, entry);
}

static void refuse(struct batches *batches, struct local_job *job, const char *why) {
    struct outcome outcome = {0};
    outcome_fail(&outcome, STATUS_INVALID,
                 &(struct job_error){.type = span_of("InvalidJob"), .message = span_of(why)});
    batches_finish(batches, job, &outcome);
}

/* Reads a claimed job. False where it cannot run here, and has been ended. */
static bool accept_job(struct batches *batches, struct local_job *job, redisReply *const *claim) {
    struct error err;
    if (read_job(job, claim, &err) < 0) {
        refuse(batches, job, err.text);
        return false;
    }
    /* It may have been admitted before this worker came, or by a worker that knows no lanes. */
    if (needs_check(batches->control->core->options.offer, &job->lease.job, &err) < 0) {
        job->declined = true;
        batches_requeue(batches, job);
        return false;
    }
    return true;
}

static void take_ahead(struct batches *batches, struct control_call *call, const redisReply *ahead,
                       uint64_t batch) {
    for (size_t i = 0; i < ahead->elements; i++) {
        struct local_job *job = xmalloc(sizeof *job);
        *job = (struct local_job){.state = LOCAL_AHEAD};
        take_claim(call, job, ahead->element[i]->element);
        if (accept_job(batches, job, ahead->element[i]->element))
            job->batch = batch;
    }
}

/* `ahead` may be NULL. */
static void start(const struct claims *claims, struct control_call *call, redisReply *const *claim,
                  const redisReply *ahead) {
    struct core *core = call->control->core;
    bool just_admitted = claim[CLAIM_MESSAGE]->type == REDIS_REPLY_INTEGER;
    struct local_job *prepared = head_start_end(
        claims->head_start, call, just_admitted && core_wants_jobs(core) ? claim[CLAIM_FRAMES]->str : NULL);
    struct local_job *job = prepared ? prepared : xcalloc(1, sizeof *job);
    job->state = LOCAL_RUNNING;
    job->batch = batches_begin(claims->batches, ahead && ahead->elements > 0);
    take_claim(call, job, claim);
    if (ahead)
        take_ahead(claims->batches, call, ahead, job->batch);
    if (!core_wants_jobs(core)) {
        batches_requeue(claims->batches, job);
    } else if (prepared || accept_job(claims->batches, job, claim)) {
        head_start_learn(claims->head_start, &job->lease);
        core->options.start(core->options.context, &job->lease);
    }
}

void claims_start(void *context, struct control_call *call, const redisReply *claims,
                  const redisReply *ahead) {
    const struct claims *self = context;
    if (call->has_newcomer)
        batches_cut_one(self->batches);
    if (!claims || claims->elements == 0) {
        head_start_end(self->head_start, call, NULL);
        return;
    }
    /* A job may be finished as soon as it starts, which begins another call. So the slots of those that have
     * yet to start stay reserved until their turn. */
    for (size_t i = 0; i < claims->elements; i++) {
        call->control->reserved--;
        start(self, call, claims->element[i]->element, i == 0 ? ahead : NULL);
    }
}

static void on_resynced(void *context, const redisReply *requeued) {
    struct control *control = context;
    control->synced = requeued;
    if (requeued && requeued->integer > 0)
        log_event(LOG_INFO, "lease.resynced", "put back %lld jobs whose claims were lost with a connection",
                  requeued->integer);
}

void claims_advance(struct control *control) {
    struct core *core = control->core;
    if (!link_is_up(control->link) || timer_running(&core->retry))
        return;
    if (!control->synced) {
        if (control->calls > 0)
            return;
        struct control_call *call = control_begin(control, "resync", 0);
        local_jobs_add_leases(&core->jobs, &call->request);
        control_send(call, on_resynced, control);
    } else if (control->wake_unspent || (core->should_claim && control_free_slots(control) > 0)) {
        /* A woken worker calls even with no slot free, since the script then wakes another in its place. */
        control->wake_unspent = false;
        control_send(control_begin(control, "claim", 0), NULL, NULL);
    }
}
