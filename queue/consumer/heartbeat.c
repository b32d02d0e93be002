#include "queue/consumer/heartbeat.h"

#include "base/clock.h"
#include "base/log.h"
#include "queue/consumer/needs.h"
#include "queue/consumer/server_check.h"
#include "queue/scripts.h"
#include "schemas/digest.h"

#include <inttypes.h>

enum {
    BEATS_PER_LEASE = 5,
    LONGEST_BEAT_MS = 1000,
};

/* `pair` is a job's name and token. A job that has already ended here is left alone, and Redis decides what
 * comes of its finish. */
static struct local_job *find_unended(struct core *core, struct wire_item pair) {
    struct wire_item name, token;
    struct local_job *job;
    if (!wire_next_pair(&pair.body, &name, &token))
        return NULL;
    TAILQ_FOREACH(job, &core->jobs, entry) {
        if (span_is(name.body, job->name) && span_is(token.body, job->token))
            return job->state == LOCAL_AHEAD || job->state == LOCAL_START_DUE || job->state == LOCAL_RUNNING
                       ? job
                       : NULL;
    }
    return NULL;
}

static void stop_jobs(struct heartbeat *heartbeat, struct wire_item news) {
    struct core *core = heartbeat->core;
    struct wire_item pair;
    for (struct span rest = wire_get(news, "gone").body; wire_next(&rest, &pair);) {
        struct local_job *job = find_unended(core, pair);
        if (!job)
            continue;
        if (job->state == LOCAL_RUNNING)
            core->options.revoke(core->options.context, &job->lease,
                                 "it was cancelled, or its lease went to another worker");
        local_jobs_remove(&core->jobs, job);
        core->should_claim = true;
    }
    for (struct span rest = wire_get(news, "stopping").body; wire_next(&rest, &pair);) {
        struct local_job *job = find_unended(core, pair);
        if (job && job->state == LOCAL_RUNNING) {
            core->options.cancel(core->options.context, &job->lease);
        } else if (job) {
            struct outcome outcome = {0};
            outcome_cancel(&outcome);
            batches_finish(heartbeat->batches, job, &outcome);
        }
    }
}

static void log_news(struct heartbeat *heartbeat, struct wire_item news) {
    struct wire_item item;
    for (struct span rest = wire_get(news, "reaped").body; wire_next(&rest, &item);)
        log_event(LOG_WARNING, "lease.reaped", "worker %.*s was lost while holding job %.*s, which %s",
                  SPAN_ARGS(wire_get_str(item, "worker")), SPAN_ARGS(wire_get_str(item, "job")),
                  wire_get(item, "failed").integer ? "has now failed" : "will run again");

    struct span other = wire_get_str(news, "differs_from");
    if (other.data)
        log_event(
            LOG_WARNING, "worker.differs",
            "worker %.*s offers other policies or limits than this one, so some jobs can run on only one of "
            "them; `paddock status` shows what each offers",
            SPAN_ARGS(other));

    struct span problem = wire_get_str(news, "problem");
    if (problem.data) {
        CLEANUP(free_pointer)
        char *why = xasprintf("the records of jobs cannot be tended: %.*s", SPAN_ARGS(problem));
        core_log_error(heartbeat->core, -EREMOTE, why);
    }

    int64_t dropped = wire_get(news, "dead_dropped").integer;
    if (heartbeat->ever_signed_in && dropped > heartbeat->dead_dropped)
        log_event(LOG_WARNING, "dlq.full",
                  "the dead-letter queue is full, and dropped its %" PRId64
                  " oldest; replay or purge entries",
                  dropped - heartbeat->dead_dropped);
    heartbeat->dead_dropped = dropped;
}

static void take_news(struct heartbeat *heartbeat, struct wire_item news) {
    stop_jobs(heartbeat, news);
    log_news(heartbeat, news);

    int64_t waiting = wire_get(news, "waiting").integer;
    heartbeat->state.waiting = waiting + wire_get(news, "unread").integer;
    heartbeat->state.running = wire_get(news, "running").integer;
    heartbeat->state.dead_letters = wire_get(news, "dead_letters").integer;
    heartbeat->state.oldest_wait_ms = wire_get(news, "oldest_wait_ms").integer;
    heartbeat->state.memory = inspect_memory(news);

    /* A worker may have died just after it took a wake-up, or moved a message to `triage`. So claim whenever
     * jobs wait, and sweep when two beats in a row find messages there. */
    heartbeat->core->should_claim |= waiting > 0;
    bool triage = wire_get(news, "triage").integer > 0;
    if (triage && heartbeat->triage_seen)
        intake_sweep(heartbeat->intake);
    heartbeat->triage_seen = triage && !heartbeat->triage_seen;

    heartbeat->due_at_once |= wire_get(news, "has_more").integer;
    heartbeat->core->signed_in = heartbeat->ever_signed_in = true;
    core_advance(heartbeat->core);
}

static void beat(void *context);

static void on_beat(void *context, int result, const redisReply *answer, const char *why) {
    struct heartbeat *heartbeat = context;
    heartbeat->in_flight = false;
    if (heartbeat->core->closing)
        return;
    if (result == 0) {
        take_news(heartbeat, wire_read(answer_span(answer)));
    } else {
        heartbeat->core->signed_in = false;
        core_log_error(heartbeat->core, result, why);
    }
    int64_t period_ms = heartbeat->core->options.lease_ms / BEATS_PER_LEASE;
    if (period_ms > LONGEST_BEAT_MS)
        period_ms = LONGEST_BEAT_MS;
    timer_start(&heartbeat->timer, heartbeat->core->loop, heartbeat->due_at_once ? 0 : period_ms, beat,
                heartbeat);
}

static void on_signed_off(void *context, int result, const redisReply *answer, const char *why) {
    struct heartbeat *heartbeat = context;
    /* The workers that stay may be too old to answer the jobs that only this one could run. */
    if (result == 0 && wire_get(wire_read(answer_span(answer)), "has_more").integer)
        beat(heartbeat);
    else
        heartbeat->state.drained = true;
}

static const char *state_name(const struct heartbeat *heartbeat) {
    if (heartbeat->core->draining)
        return control_is_drained(heartbeat->control) ? "gone" : "draining";
    if (heartbeat->core->claiming)
        return "serving";
    return heartbeat->ever_served ? "paused" : "starting";
}

/* This sends even while the link is down. The failure then schedules the next beat, or lets a drained worker
 * exit. */
static void beat(void *context) {
    struct heartbeat *heartbeat = context;
    heartbeat->in_flight = true;
    heartbeat->due_at_once = false;
    heartbeat->ever_served |= heartbeat->core->claiming;

    struct request request = {0};
    script_begin(&request, "heartbeat", heartbeat->core->options.queue);
    request_add_str(&request, heartbeat->core->options.worker);
    request_add_int(&request, heartbeat->core->options.lease_ms);
    request_add_int(&request, heartbeat->core->options.dead_letter_cap);
    request_add_int(&request, heartbeat->core->options.slots);
    request_add_str(&request, state_name(heartbeat));
    request_add(&request, heartbeat->core->options.offer);
    request_add_str(&request, heartbeat->offer_digest.text);
    needs_add_offered_features(&request);
    request_add_int(&request, core_knows_all_workers(heartbeat->core));
    request_add_int(&request, !heartbeat->ever_signed_in);
    request_add(&request, heartbeat->core->signed_in ? span_of("") : heartbeat->core->options.policy_texts);
    local_jobs_add_leases(&heartbeat->core->jobs, &request);
    link_send(heartbeat->link, &request, control_is_drained(heartbeat->control) ? on_signed_off : on_beat,
              heartbeat);
}

void heartbeat_now(struct heartbeat *heartbeat) {
    heartbeat->due_at_once = true;
    if (!heartbeat->in_flight)
        timer_start(&heartbeat->timer, heartbeat->core->loop, 0, beat, heartbeat);
}

static void on_changed(void *context, const char *why) {
    struct heartbeat *heartbeat = context;
    const char *where = endpoint_describe(heartbeat->core->options.endpoint);
    if (heartbeat->core->closing)
        return;
    if (why) {
        log_event(LOG_WARNING, heartbeat->connected ? "redis.lost" : "redis.unreachable", "%s; trying again",
                  why);
        if (heartbeat->connected)
            heartbeat->on_lost(heartbeat->core->context, why);
        heartbeat->connected = heartbeat->core->signed_in = false;
        return;
    }
    log_event(LOG_INFO, "redis.connected", "connected to %s", where);
    heartbeat->connected = true;
    if (heartbeat->ever_signed_in)
        heartbeat->core->others_back_by_ms = now_ms() + heartbeat->core->options.lease_ms;
    server_check(heartbeat->link);
    heartbeat_now(heartbeat);
}

void heartbeat_start(struct heartbeat *heartbeat, struct intake *intake, struct batches *batches,
                     void (*on_lost)(void *context, const char *why)) {
    *heartbeat = (struct heartbeat){
        .core = intake->core,
        .control = intake->admission.control,
        .intake = intake,
        .batches = batches,
        .link = core_new_link(intake->core, on_changed, heartbeat),
        .on_lost = on_lost,
        .offer_digest = digest_value(intake->core->options.offer),
    };
}

void heartbeat_stop(struct heartbeat *heartbeat) {
    link_free(heartbeat->link);
    timer_stop(&heartbeat->timer);
}
