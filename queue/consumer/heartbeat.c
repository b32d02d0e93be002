/* Renewing leases, reaping those of others, and noticing that Redis went or came. */
#include "queue/consumer/parts.h"

#include "base/clock.h"
#include "base/log.h"
#include "schemas/digest.h"

#include <inttypes.h>

enum {
    BEATS_PER_LEASE = 5,
    LONGEST_BEAT_MS = 1000,
};

static void revoke_lease(struct consumer *consumer, struct wire_item pair) {
    struct wire_item name, token;
    struct held *held;
    if (!wire_next_pair(&pair.body, &name, &token))
        return;
    /* One that has ended here is left alone: its finish will be told the same. */
    TAILQ_FOREACH(held, &consumer->held, entry) {
        if (held->state == HELD_RUNNING && span_is(name.body, held->name) &&
            span_is(token.body, held->token)) {
            consumer->options.revoke(consumer->options.context, &held->lease,
                                     "it was cancelled, or its lease went to another worker");
            held_free(held);
            consumer->hungry = true;
            return;
        }
    }
}

static void log_news(struct consumer *consumer, struct wire_item news) {
    struct wire_item item;
    for (struct span rest = wire_get(news, "reaped").body; wire_next(&rest, &item);)
        log_event(LOG_WARNING, "lease.reaped", "worker %.*s was lost while holding job %.*s, which %s",
                  SPAN_ARGS(wire_get_str(item, "worker")), SPAN_ARGS(wire_get_str(item, "job")),
                  wire_get(item, "failed").integer ? "has now failed" : "will run again");

    struct span other = wire_get_str(news, "differs_from");
    if (other.data)
        log_event(
            LOG_WARNING, "worker.differs",
            "worker %.*s offers other policies or limits than this one, so a job's fate may depend on which "
            "takes it; `paddock status` shows them",
            SPAN_ARGS(other));

    int64_t dropped = wire_get(news, "dead_dropped").integer;
    if (consumer->heartbeat.ever_signed_in && dropped > consumer->heartbeat.dead_dropped)
        log_event(LOG_WARNING, "dlq.full",
                  "the dead-letter queue is full, and dropped its %" PRId64
                  " oldest; replay or purge entries",
                  dropped - consumer->heartbeat.dead_dropped);
    consumer->heartbeat.dead_dropped = dropped;
}

static void take_news(struct consumer *consumer, struct wire_item news) {
    struct heartbeat *heartbeat = &consumer->heartbeat;
    struct wire_item pair;
    for (struct span rest = wire_get(news, "gone").body; wire_next(&rest, &pair);)
        revoke_lease(consumer, pair);
    log_news(consumer, news);

    int64_t waiting = wire_get(news, "waiting").integer;
    consumer->state.waiting = waiting + wire_get(news, "unread").integer;
    consumer->state.running = wire_get(news, "running").integer;
    consumer->state.dead_letters = wire_get(news, "dead_letters").integer;
    consumer->state.oldest_wait_ms = wire_get(news, "oldest_wait_ms").integer;

    /* These two make up for a worker that died with a wake-up, or a message, in its hands. */
    consumer->hungry |= waiting > 0;
    bool triage = wire_get(news, "triage").integer > 0;
    if (triage && heartbeat->triage_seen)
        intake_sweep(consumer);
    heartbeat->triage_seen = triage && !heartbeat->triage_seen;

    heartbeat->again |= wire_get(news, "has_garbage").integer;
    heartbeat->signed_in = heartbeat->ever_signed_in = true;
    consumer_advance(consumer);
}

static void beat(void *context);

static void on_beat(void *context, int result, const redisReply *answer, const char *why) {
    struct consumer *consumer = context;
    struct heartbeat *heartbeat = &consumer->heartbeat;
    heartbeat->in_flight = false;
    if (consumer->closing)
        return;
    if (result == 0) {
        take_news(consumer, wire_read(answer_span(answer)));
    } else {
        heartbeat->signed_in = false;
        consumer_complain(consumer, result, why);
    }
    int64_t period_ms = consumer->options.lease_ms / BEATS_PER_LEASE;
    if (period_ms > LONGEST_BEAT_MS)
        period_ms = LONGEST_BEAT_MS;
    timer_start(&heartbeat->timer, consumer->loop, heartbeat->again ? 0 : period_ms, beat, consumer);
}

static void on_signed_off(void *context, int result, const redisReply *answer, const char *why) {
    struct consumer *consumer = context;
    consumer->state.drained = true;
}

static const char *state_name(const struct consumer *consumer) {
    if (consumer->draining)
        return consumer_is_done(consumer) ? "gone" : "draining";
    return consumer->claiming ? "serving" : "starting";
}

/* Where the link is down the request fails, and so comes round again, or lets a drained worker go. */
static void beat(void *context) {
    struct consumer *consumer = context;
    struct heartbeat *heartbeat = &consumer->heartbeat;
    heartbeat->in_flight = true;
    heartbeat->again = false;

    struct request request = {0};
    script_begin(&request, "heartbeat", consumer->options.queue);
    request_add_str(&request, consumer->options.worker);
    request_add_int(&request, consumer->options.lease_ms);
    request_add_int(&request, consumer->options.dead_letter_cap);
    request_add_int(&request, consumer->options.slots);
    request_add_str(&request, state_name(consumer));
    request_add(&request, consumer->options.offer);
    request_add_str(&request, heartbeat->offer_digest.text);
    request_add_int(&request, !consumer->draining && now_ms() >= heartbeat->reap_from_ms);
    request_add_int(&request, !heartbeat->ever_signed_in);
    held_add_all(consumer, &request);
    link_send(heartbeat->link, &request, consumer_is_done(consumer) ? on_signed_off : on_beat, consumer);
}

void heartbeat_now(struct consumer *consumer) {
    consumer->heartbeat.again = true;
    if (!consumer->heartbeat.in_flight)
        timer_start(&consumer->heartbeat.timer, consumer->loop, 0, beat, consumer);
}

/* The other links may be waiting on a server that is gone, and would be slow to find that out. */
static void reset_other_links(struct consumer *consumer, const char *why) {
    struct link *links[] = {consumer->control, consumer->wake, consumer->intake.link};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (links[i] && link_is_up(links[i]))
            link_reset(links[i], why);
}

static void on_changed(void *context, const char *why) {
    struct consumer *consumer = context;
    struct heartbeat *heartbeat = &consumer->heartbeat;
    const char *where = endpoint_describe(consumer->options.endpoint);
    if (consumer->closing)
        return;
    if (why) {
        log_event(LOG_WARNING, heartbeat->connected ? "redis.lost" : "redis.unreachable", "%s; trying again",
                  why);
        if (heartbeat->connected)
            reset_other_links(consumer, why);
        heartbeat->connected = heartbeat->signed_in = false;
        return;
    }
    log_event(LOG_INFO, "redis.connected", "connected to %s", where);
    heartbeat->connected = true;
    /* What cut us off may have cut off the others, who need time to come back and renew. */
    if (heartbeat->ever_signed_in)
        heartbeat->reap_from_ms = now_ms() + consumer->options.lease_ms;
    server_check(heartbeat->link);
    heartbeat_now(consumer);
}

void heartbeat_start(struct consumer *consumer) {
    consumer->heartbeat.offer_digest = digest_value(consumer->options.offer);
    consumer->heartbeat.link = consumer_link(consumer, on_changed);
}
