#include "worker/sandbox/cell/events.h"

#include "worker/sandbox/supervisor_socket.h"

#include <stdatomic.h>

enum {
    MOST_DENIALS = 50,
    PACKED_EVENT_ROOM = 8192, /* well over what event_put's cuts leave, so that the buf never has to grow */
};

static struct {
    int64_t line;
    uint64_t fingerprint; /* of the rule and the subject */
} recorded[MOST_DENIALS];
static atomic_size_t recorded_count;

/* FNV-1a. */
static uint64_t mix(uint64_t hash, struct span text) {
    for (size_t i = 0; i < text.len; i++)
        hash = (hash ^ text.data[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static bool is_recorded(int64_t line, const uint64_t *fingerprint) {
    for (size_t i = 0; i < recorded_count && i < MOST_DENIALS; i++)
        if (recorded[i].line == line && (!fingerprint || recorded[i].fingerprint == *fingerprint))
            return true;
    return false;
}

void events_send(const struct event *event) {
    uint8_t room[PACKED_EVENT_ROOM];
    struct buf packed = {.data = room, .cap = sizeof room};
    event_put(&packed, event);
    supervisor_socket_send(CELL_EVENT, buf_span(&packed));
}

void events_record(const struct event *event) {
    uint64_t fingerprint = mix(mix(UINT64_C(0xcbf29ce484222325), event->rule), event->subject);
    if (is_recorded(event->line, &fingerprint))
        return;
    size_t slot = recorded_count++;
    if (slot < MOST_DENIALS) {
        recorded[slot].line = event->line;
        recorded[slot].fingerprint = fingerprint;
        events_send(event);
    } else if (slot == MOST_DENIALS) {
        struct event last = *event;
        last.message = span_of("this was denied too, and further denials are not listed");
        events_send(&last);
    }
}

bool events_cover(int64_t line) {
    return is_recorded(line, NULL);
}

void events_reset(void) {
    recorded_count = 0;
}
