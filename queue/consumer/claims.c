/* Calls on the control link. Each asks for jobs for the free slots, so that a claim costs no trip of its own.
 */
#include "queue/consumer/parts.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A claim, as `grant` in lib/claims.lua gives it. */
enum claim_field {
    CLAIM_MESSAGE, /* or its position, from 1, among those that the call admitted */
    CLAIM_RUN,
    CLAIM_ID,
    CLAIM_SEED,
    CLAIM_ATTEMPT,
    CLAIM_REPLAY,
    CLAIM_WAITED_US,
    CLAIM_LIMITS,
    CLAIM_FRAMES,
    CLAIM_ALONE,
};

static bool wants_jobs(const struct consumer *consumer) {
    return consumer->claiming && !consumer->draining;
}

static int free_slots(const struct consumer *consumer) {
    if (!wants_jobs(consumer) || !consumer->synced || !consumer->heartbeat.signed_in)
        return 0;
    int slots = consumer->options.slots - consumer->reserved;
    const struct held *held;
    TAILQ_FOREACH(held, &consumer->held, entry) {
        if (held->alone && held->state != HELD_SENT)
            return 0;
        /* Results that wait for their upload count too, or a slow Redis would let them pile up. */
        slots -= held->state != HELD_SENT;
    }
    return slots > 0 ? slots : 0;
}

static bool is_empty(const struct consumer *consumer, const struct held *but) {
    const struct held *first = TAILQ_FIRST(&consumer->held);
    return consumer->reserved == 0 && (!first || (first == but && !TAILQ_NEXT(first, entry)));
}

void held_add_all(const struct consumer *consumer, struct request *request) {
    const struct held *held;
    TAILQ_FOREACH(held, &consumer->held, entry) {
        request_add_str(request, held->name);
        request_add_str(request, held->token);
    }
}

void held_discard(struct held *held) {
    job_free(&held->lease.job);
    free(held->lease.frame_ids);
    buf_free(&held->message);
    free(held->name);
    outcome_free(&held->outcome);
    packed_reply_free(&held->reply);
    free(held);
}

void held_free(struct held *held) {
    TAILQ_REMOVE(&held->consumer->held, held, entry);
    held_discard(held);
}

struct call *call_begin(struct consumer *consumer, const char *script, struct held *ending) {
    struct call *call = xmalloc(sizeof *call);
    *call = (struct call){.consumer = consumer, .held = ending, .slots = free_slots(consumer)};
    call->said_empty = call->slots > 0 && is_empty(consumer, ending);
    snprintf(call->token, sizeof call->token, "%s%" PRIx64, consumer->token_stem, ++consumer->tokens);
    consumer->reserved += call->slots;
    consumer->calls++;
    if (call->slots > 0)
        consumer->hungry = consumer->passing_on = false;

    struct request *request = &call->request;
    script_begin(request, script, consumer->options.queue);
    request_add_str(request, consumer->options.worker);
    request_add_str(request, call->token);
    request_add_int(request, consumer->options.lease_ms);
    request_add_int(request, consumer->options.dead_letter_cap);
    request_add_int(request, call->slots);
    request_add_int(request, call->said_empty);
    return call;
}

struct hash *frame_ids_parse(const char *ids, size_t count) {
    struct hash *parsed = xcalloc(count + 1, sizeof *parsed);
    for (size_t i = 0; parsed && i < count; i++) {
        size_t len = strcspn(ids, " ");
        if (!hash_parse(span_at(ids, len), &parsed[i]))
            free_pointer(&parsed);
        ids += len + (ids[len] == ' ');
    }
    return parsed;
}

static int read_job(struct held *held, redisReply *const *claim, struct error *err) {
    struct job *job = &held->lease.job;
    int result = job_parse(buf_span(&held->message), job, err);
    snprintf(job->id, sizeof job->id, "%s", claim[CLAIM_ID]->str);
    job->seed = claim[CLAIM_SEED]->integer;
    struct limits changed = {0};
    if (result < 0 || limits_parse(wire_read(answer_span(claim[CLAIM_LIMITS])), &changed, err) < 0)
        return -EINVAL;
    held->lease.frame_ids = frame_ids_parse(claim[CLAIM_FRAMES]->str, job->frame_count);
    if (!held->lease.frame_ids)
        return fail(err, EINVAL, "the job's frames were not resolved when it was admitted");
    job->limits = limits_overlay(job->limits, changed);
    return 0;
}

static void hold(struct call *call, struct held *held, redisReply *const *claim) {
    held->lease.attempt = claim[CLAIM_ATTEMPT]->integer;
    held->lease.replay = claim[CLAIM_REPLAY]->integer;
    held->lease.queue_ms = (double)claim[CLAIM_WAITED_US]->integer / 1000;
    held->consumer = call->consumer;
    held->name = xasprintf("%s:%s", claim[CLAIM_RUN]->str, claim[CLAIM_ID]->str);
    held->alone = claim[CLAIM_ALONE]->integer;
    memcpy(held->token, call->token, sizeof held->token);
    if (claim[CLAIM_MESSAGE]->type == REDIS_REPLY_INTEGER)
        held->message = buf_take(&call->messages[claim[CLAIM_MESSAGE]->integer - 1]);
    else
        buf_add_span(&held->message, answer_span(claim[CLAIM_MESSAGE]));
    TAILQ_INSERT_TAIL(&call->consumer->held, held, entry);
}

static void start(struct call *call, redisReply *const *claim) {
    struct consumer *consumer = call->consumer;
    bool just_admitted = claim[CLAIM_MESSAGE]->type == REDIS_REPLY_INTEGER;
    struct held *prepared =
        head_start_settle(call, just_admitted && wants_jobs(consumer) ? claim[CLAIM_FRAMES]->str : NULL);
    struct held *held = prepared ? prepared : xcalloc(1, sizeof *held);
    hold(call, held, claim);
    struct error err;
    if (!wants_jobs(consumer)) {
        consumer_requeue(consumer, &held->lease);
    } else if (!prepared && read_job(held, claim, &err) < 0) {
        struct outcome outcome = {0};
        struct job_error error = {.type = span_of("InvalidJob"), .message = span_of(err.text)};
        outcome_fail(&outcome, STATUS_INVALID, &error);
        consumer_finish(consumer, &held->lease, &outcome);
    } else {
        head_start_learn(consumer, &held->lease);
        consumer->options.start(consumer->options.context, &held->lease);
    }
}

/* A job may be finished as soon as it starts, which begins another call. So the slots of those that have yet
 * to start stay reserved until their turn. */
static void start_claims(struct call *call, const redisReply *claims) {
    struct consumer *consumer = call->consumer;
    if (claims->elements == 0)
        head_start_settle(call, NULL);
    consumer->reserved -= call->slots - (int)claims->elements;
    for (size_t i = 0; i < claims->elements; i++) {
        consumer->reserved--;
        start(call, claims->element[i]->element);
    }
}

static void on_answer(void *context, int result, const redisReply *answer, const char *why) {
    struct call *call = context;
    struct consumer *consumer = call->consumer;
    consumer->calls--;
    if (result < 0) {
        consumer->reserved -= call->slots;
        consumer->synced &= call->slots == 0;
        consumer->hungry = true;
        consumer_complain(consumer, result, why);
        consumer_retry_later(consumer);
        head_start_settle(call, NULL);
    }
    if (call->done)
        call->done(call, result < 0 ? NULL : answer->element[0]);
    if (result == 0) {
        /* Redis counts us as idle, and will wake us, only if a claim came away short. */
        consumer->hungry |= (int)answer->element[1]->elements == call->slots && call->slots > 0;
        start_claims(call, answer->element[1]);
        /* A last try may be waiting for a worker that is empty. */
        consumer->hungry |= !call->said_empty && is_empty(consumer, NULL);
    }
    for (size_t i = 0; i < call->message_count; i++)
        buf_free(&call->messages[i]);
    free(call->messages);
    free(call);
    consumer_advance(consumer);
}

void call_send(struct call *call) {
    link_send(call->consumer->control, &call->request, on_answer, call);
}

static void on_resynced(struct call *call, const redisReply *released) {
    call->consumer->synced = released;
    if (released && released->integer > 0)
        log_event(LOG_INFO, "lease.resynced", "put back %lld jobs whose claims were lost with a connection",
                  released->integer);
}

void claims_advance(struct consumer *consumer) {
    if (!link_is_up(consumer->control) || timer_running(&consumer->retry))
        return;
    if (!consumer->synced) {
        if (consumer->calls > 0)
            return;
        struct call *call = call_begin(consumer, "resync", NULL);
        held_add_all(consumer, &call->request);
        call->done = on_resynced;
        call_send(call);
    } else if (consumer->passing_on || (consumer->hungry && free_slots(consumer) > 0)) {
        consumer->passing_on = false;
        call_send(call_begin(consumer, "claim", NULL));
    }
}
