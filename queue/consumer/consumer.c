/* The consumer's life, and its wake-ups. */
#include "queue/consumer/parts.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_DEAD_LETTER_CAP = 10000,
    LEAST_SILENCE_MS = 2000,
    MOST_SILENCE_MS = 5000,
    COMPLAIN_EVERY_MS = 60000,
};

struct link *consumer_link(struct consumer *consumer, void (*changed)(void *context, const char *why)) {
    /* A third of the lease leaves time to reconnect and renew. */
    int64_t silence_ms = consumer->options.lease_ms / 3;
    if (silence_ms < LEAST_SILENCE_MS)
        silence_ms = LEAST_SILENCE_MS;
    if (silence_ms > MOST_SILENCE_MS)
        silence_ms = MOST_SILENCE_MS;
    struct link_options options = {
        .endpoint = consumer->options.endpoint,
        .queue = consumer->options.queue,
        .silence_ms = (int)silence_ms,
        .changed = changed,
        .context = consumer,
    };
    return link_new(consumer->loop, &options);
}

void consumer_complain(struct consumer *consumer, int result, const char *why) {
    /* The heartbeat reports outages. */
    if (result == -ENOTCONN || result == -ECANCELED)
        return;
    bool same = consumer->last_problem && strcmp(consumer->last_problem, why) == 0;
    if (same && now_ms() - consumer->last_problem_ms < COMPLAIN_EVERY_MS)
        return;
    free(consumer->last_problem);
    consumer->last_problem = xstrdup(why);
    consumer->last_problem_ms = now_ms();
    log_event(LOG_ERROR, "redis.error", "%s", why);
}

static void on_advance(void *context) {
    struct consumer *consumer = context;
    if (consumer->draining) {
        intake_stop(consumer);
        head_start_abandon(consumer);
    }
    claims_advance(consumer);
    intake_advance(consumer);
    if (consumer_is_done(consumer))
        heartbeat_now(consumer);
}

void consumer_advance(struct consumer *consumer) {
    if (!consumer->closing && !timer_running(&consumer->advance))
        timer_start(&consumer->advance, consumer->loop, 0, on_advance, consumer);
}

static void on_retry(void *context) {
    delivery_retry(context);
    consumer_advance(context);
}

void consumer_retry_later(struct consumer *consumer) {
    if (!consumer->closing && !timer_running(&consumer->retry))
        timer_start(&consumer->retry, consumer->loop, RETRY_MS, on_retry, consumer);
}

static void on_control_changed(void *context, const char *why) {
    struct consumer *consumer = context;
    if (!why) {
        timer_stop(&consumer->retry);
        consumer->hungry = true;
        consumer->intake.sweep_again = true;
        delivery_retry(consumer);
    }
    consumer_advance(consumer);
}

static void await_wake(void *context);

static void on_wake(void *context, int result, const redisReply *answer, const char *why) {
    struct consumer *consumer = context;
    if (result < 0) {
        consumer_complain(consumer, result, why);
        if (!consumer->closing)
            timer_start(&consumer->wake_pause, consumer->loop, RETRY_MS, await_wake, consumer);
        return;
    }
    if (answer->elements == 2 && span_is(answer_span(answer->element[1]), "claim")) {
        consumer->hungry = consumer->passing_on = true;
        claims_advance(consumer);
    } else if (answer->elements == 2) {
        heartbeat_now(consumer);
    }
    await_wake(consumer);
}

static void await_wake(void *context) {
    struct consumer *consumer = context;
    if (!link_is_up(consumer->wake))
        return;
    CLEANUP(free_pointer) char *suffix = xasprintf("wake:%s", consumer->options.worker);
    struct request request = {.block_ms = BLOCK_S * 1000};
    request_add_str(&request, "BLPOP");
    request_add_key(&request, consumer->options.queue, suffix);
    request_add_int(&request, BLOCK_S);
    link_send(consumer->wake, &request, on_wake, consumer);
}

static void on_wake_changed(void *context, const char *why) {
    struct consumer *consumer = context;
    timer_stop(&consumer->wake_pause);
    if (why)
        return;
    /* A wake-up may have been lost with the old connection. */
    consumer->hungry = true;
    consumer_advance(consumer);
    await_wake(consumer);
}

struct consumer *consumer_new(struct loop *loop, const struct consumer_options *options) {
    struct consumer *consumer = xmalloc(sizeof *consumer);
    *consumer = (struct consumer){.loop = loop, .options = *options, .synced = true};
    consumer->options.queue = xstrdup(options->queue);
    consumer->options.worker = xstrdup(options->worker);
    consumer->options.offer = span_at(span_dup(options->offer), options->offer.len);
    if (options->dead_letter_cap == 0)
        consumer->options.dead_letter_cap = DEFAULT_DEAD_LETTER_CAP;
    TAILQ_INIT(&consumer->held);
    random_hex(consumer->token_stem, sizeof consumer->token_stem);

    consumer->control = consumer_link(consumer, on_control_changed);
    consumer->wake = consumer_link(consumer, on_wake_changed);
    intake_start(consumer);
    heartbeat_start(consumer);
    return consumer;
}

void consumer_claim_jobs(struct consumer *consumer, bool claim) {
    if (consumer->claiming == claim)
        return;
    consumer->claiming = consumer->hungry = claim;
    consumer_advance(consumer);
    heartbeat_now(consumer);
}

void consumer_drain(struct consumer *consumer) {
    consumer->draining = true;
    consumer_advance(consumer);
    heartbeat_now(consumer);
}

struct consumer_state consumer_state(const struct consumer *consumer) {
    struct consumer_state state = consumer->state;
    state.connected = consumer->heartbeat.signed_in && link_is_up(consumer->control);
    const struct held *held;
    TAILQ_FOREACH(held, &consumer->held, entry)
    state.undelivered += held->state != HELD_RUNNING;
    return state;
}

void consumer_free(struct consumer *consumer) {
    if (!consumer)
        return;
    consumer->closing = true;
    intake_stop(consumer);
    link_free(consumer->heartbeat.link);
    link_free(consumer->wake);
    link_free(consumer->control);
    timer_stop(&consumer->heartbeat.timer);
    timer_stop(&consumer->wake_pause);
    timer_stop(&consumer->advance);
    timer_stop(&consumer->retry);
    free((void *)consumer->options.queue);
    free((void *)consumer->options.worker);
    free((void *)consumer->options.offer.data);
    free(consumer->last_problem);
    free(consumer);
}
