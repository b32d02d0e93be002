#include "worker/supervisor/job/live.h"

#include "base/text.h"
#include "worker/supervisor/job/slot.h"

enum {
    PUBLISH_EVERY_MS = 50,
    MOST_AT_ONCE = 32 << 10, /* of each of stdout and stderr */
};

/* The job may have written only the first bytes of its last character. */
static struct span without_half_character(struct span text) {
    size_t last = text_cut(text, text.len - 1).len;
    return text_is_utf8(span_at(text.data + last, text.len - last)) ? text : span_at(text.data, last);
}

static void publish(struct slot *slot, const struct outcome *outcome) {
    static const char *const names[] = {"stdout", "stderr"};
    const struct buf *texts[] = {&outcome->out, &outcome->err};
    struct live *live = &slot->live;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i]->len <= live->taken[i])
            continue;
        struct span fresh = span_at(texts[i]->data + live->taken[i], texts[i]->len - live->taken[i]);
        fresh = fresh.len > MOST_AT_ONCE ? text_cut(fresh, MOST_AT_ONCE) : without_half_character(fresh);
        CLEANUP(buf_free) struct buf text = {0};
        text_add_utf8(&text, fresh);
        if (text.len > 0 && consumer_publish(slot->shared->consumer, slot->lease, names[i], live->offsets[i],
                                             buf_span(&text))) {
            live->taken[i] += fresh.len;
            live->offsets[i] += text.len;
        }
    }
}

static void on_timer(void *context) {
    struct slot *slot = context;
    if (slot->state == SLOT_RUNNING && slot->runner.execution)
        publish(slot, execution_so_far(slot->runner.execution));
    live_start(slot);
}

void live_start(struct slot *slot) {
    if (slot->lease->job.live)
        timer_start(&slot->live.timer, slot->shared->loop, PUBLISH_EVERY_MS, on_timer, slot);
}

void live_finish(struct slot *slot) {
    timer_stop(&slot->live.timer);
    /* At a limit the middle of a long text is cut out, so the offsets no longer hold. */
    if (slot->lease->job.live && slot->outcome.status != STATUS_LIMIT)
        publish(slot, &slot->outcome);
}

void live_clear(struct live *live) {
    timer_stop(&live->timer);
    *live = (struct live){0};
}
