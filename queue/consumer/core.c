#include "queue/consumer/core.h"

#include "base/clock.h"
#include "base/log.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_DEAD_LETTER_CAP = 10000,
    LEAST_SILENCE_MS = 2000,
    MOST_SILENCE_MS = 5000,
    REPEAT_ERROR_MS = 60000,
};

void core_init(struct core *core, struct loop *loop, const struct consumer_options *options) {
    *core = (struct core){.loop = loop, .options = *options};
    core->options.queue = xstrdup(options->queue);
    core->options.worker = xstrdup(options->worker);
    core->options.offer = span_at(span_dup(options->offer), options->offer.len);
    core->options.policy_texts = span_at(span_dup(options->policy_texts), options->policy_texts.len);
    if (options->dead_letter_cap == 0)
        core->options.dead_letter_cap = DEFAULT_DEAD_LETTER_CAP;
    TAILQ_INIT(&core->jobs);
}

void core_free(struct core *core) {
    timer_stop(&core->advance);
    timer_stop(&core->retry);
    free((void *)core->options.queue);
    free((void *)core->options.worker);
    free((void *)core->options.offer.data);
    free((void *)core->options.policy_texts.data);
    free(core->last_error);
}

struct link *core_new_link(struct core *core, void (*changed)(void *context, const char *why),
                           void *context) {
    /* Giving up on a silent connection after a third of the lease leaves time to reconnect and renew. */
    int64_t silence_ms = core->options.lease_ms / 3;
    if (silence_ms < LEAST_SILENCE_MS)
        silence_ms = LEAST_SILENCE_MS;
    if (silence_ms > MOST_SILENCE_MS)
        silence_ms = MOST_SILENCE_MS;
    struct link_options options = {
        .endpoint = core->options.endpoint,
        .queue = core->options.queue,
        .silence_ms = (int)silence_ms,
        .changed = changed,
        .context = context,
    };
    return link_new(core->loop, &options);
}

void core_advance(struct core *core) {
    if (!core->closing && !timer_running(&core->advance))
        timer_start(&core->advance, core->loop, 0, core->on_advance, core->context);
}

void core_retry_later(struct core *core) {
    if (!core->closing && !timer_running(&core->retry))
        timer_start(&core->retry, core->loop, RETRY_MS, core->on_retry, core->context);
}

void core_log_error(struct core *core, int result, const char *why) {
    /* The heartbeat reports outages. */
    if (result == -ENOTCONN || result == -ECANCELED)
        return;
    bool same = core->last_error && strcmp(core->last_error, why) == 0;
    if (same && now_ms() - core->last_error_ms < REPEAT_ERROR_MS)
        return;
    free(core->last_error);
    core->last_error = xstrdup(why);
    core->last_error_ms = now_ms();
    log_event(LOG_ERROR, "redis.error", "%s", why);
}
