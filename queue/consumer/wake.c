#include "queue/consumer/wake.h"

#include "queue/consumer/claims.h"
#include "queue/scripts.h"

static void await_wake(void *context);

static void on_wake(void *context, int result, const redisReply *answer, const char *why) {
    struct wake *wake = context;
    struct core *core = wake->control->core;
    if (result < 0) {
        core_log_error(core, result, why);
        if (!core->closing)
            timer_start(&wake->pause, core->loop, RETRY_MS, await_wake, wake);
        return;
    }
    if (answer->elements == 2 && span_is(answer_span(answer->element[1]), "claim")) {
        core->should_claim = wake->control->wake_unspent = true;
        claims_advance(wake->control);
    } else if (answer->elements == 2) {
        heartbeat_now(wake->heartbeat);
    }
    await_wake(wake);
}

static void await_wake(void *context) {
    struct wake *wake = context;
    const struct consumer_options *options = &wake->control->core->options;
    if (!link_is_up(wake->link))
        return;
    CLEANUP(free_pointer) char *suffix = xasprintf("wake:%s", options->worker);
    struct request request = {.block_ms = BLOCK_S * 1000};
    request_add_str(&request, "BLPOP");
    request_add_key(&request, options->queue, suffix);
    request_add_int(&request, BLOCK_S);
    link_send(wake->link, &request, on_wake, wake);
}

static void on_changed(void *context, const char *why) {
    struct wake *wake = context;
    timer_stop(&wake->pause);
    if (why)
        return;
    /* A wake-up may have been lost with the old connection. */
    wake->control->core->should_claim = true;
    core_advance(wake->control->core);
    await_wake(wake);
}

void wake_start(struct wake *wake, struct control *control, struct heartbeat *heartbeat) {
    *wake = (struct wake){control, heartbeat, core_new_link(control->core, on_changed, wake)};
}

void wake_stop(struct wake *wake) {
    link_free(wake->link);
    timer_stop(&wake->pause);
}
