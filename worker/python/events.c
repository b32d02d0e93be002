#include "worker/python/events.h"

#include "worker/python/channel.h"

#include <stdatomic.h>

enum {
    MOST_DENIALS = 50,
    PACKED_EVENT_ROOM = 8192, /* well over what event_put's cuts leave, so that the buf never has to grow */
};

static struct {
    uint64_t place; /* of the rule and the line */
    uint64_t subject;
} recorded[MOST_DENIALS];
static atomic_size_t recorded_count;

static uint64_t fingerprint(struct span text, uint64_t salt) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325) + salt * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t i = 0; i < text.len; i++)
        hash = (hash ^ text.data[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static bool is_recorded(uint64_t place, const uint64_t *subject) {
    for (size_t i = 0; i < recorded_count && i < MOST_DENIALS; i++)
        if (recorded[i].place == place && (!subject || recorded[i].subject == *subject))
            return true;
    return false;
}

void events_send(const struct event *event) {
    uint8_t room[PACKED_EVENT_ROOM];
    struct buf packed = {.data = room, .cap = sizeof room};
    event_put(&packed, event);
    channel_send(CELL_EVENT, buf_span(&packed));
}

void events_record(const struct event *event) {
    uint64_t place = fingerprint(event->rule, (uint64_t)event->line);
    uint64_t subject = fingerprint(event->subject, 0);
    if (is_recorded(place, &subject))
        return;
    size_t slot = recorded_count++;
    if (slot < MOST_DENIALS) {
        recorded[slot].place = place;
        recorded[slot].subject = subject;
        events_send(event);
    } else if (slot == MOST_DENIALS) {
        struct event last = *event;
        last.message = span_of("this was denied too, and further denials are not listed");
        events_send(&last);
    }
}

bool events_cover(struct span rule, int64_t line) {
    return is_recorded(fingerprint(rule, (uint64_t)line), NULL);
}
