#include "worker/supervisor/job/live.h"

#include "base/text.h"

enum {
    PUBLISH_EVERY_MS = 50,
    MOST_AT_ONCE = 32 << 10, /* of each of stdout and stderr */
};

/* The job may have written only the first bytes of its last character. */
static struct span without_half_character(struct span text) {
    size_t last = text_cut(text, text.len - 1).len;
    return text_is_utf8(span_at(text.data + last, text.len - last)) ? text : span_at(text.data, last);
}

static void publish(struct live *live, const struct outcome *outcome) {
    static const char *const names[] = {"stdout", "stderr"};
    const struct buf *texts[] = {&outcome->out, &outcome->err};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i]->len <= live->taken[i])
            continue;
        struct span fresh = span_at(texts[i]->data + live->taken[i], texts[i]->len - live->taken[i]);
        fresh = fresh.len > MOST_AT_ONCE ? text_cut(fresh, MOST_AT_ONCE) : without_half_character(fresh);
        CLEANUP(buf_free) struct buf text = {0};
        text_add_utf8(&text, fresh);
        if (text.len > 0 &&
            consumer_publish(live->consumer, live->lease, names[i], live->offsets[i], buf_span(&text))) {
            live->taken[i] += fresh.len;
            live->offsets[i] += text.len;
        }
    }
}

static void on_timer(void *context) {
    struct live *live = context;
    if (live->runner->execution)
        publish(live, execution_so_far(live->runner->execution));
    timer_start(&live->timer, live->runner->loop, PUBLISH_EVERY_MS, on_timer, live);
}

void live_start(struct live *live, struct consumer *consumer, struct lease *lease,
                const struct cell_runner *runner) {
    if (!lease->job.live)
        return;
    live->consumer = consumer;
    live->lease = lease;
    live->runner = runner;
    timer_start(&live->timer, runner->loop, PUBLISH_EVERY_MS, on_timer, live);
}

void live_finish(struct live *live, const struct outcome *outcome) {
    timer_stop(&live->timer);
    /* At a limit the middle of a long text is cut out, so the offsets no longer hold. */
    if (live->lease && outcome->status != STATUS_LIMIT)
        publish(live, outcome);
}

void live_clear(struct live *live) {
    timer_stop(&live->timer);
    *live = (struct live){0};
}
