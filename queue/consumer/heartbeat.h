/* The worker's regular call to Redis, which renews its leases, reaps those of others and brings news of the
 * queue. It also notices and logs outages. */
#pragma once

#include "queue/consumer/batches.h"
#include "queue/consumer/intake.h"

struct heartbeat {
    struct core *core;
    struct control *control;
    struct intake *intake;
    struct batches *batches;
    struct link *link;
    struct consumer_state state; /* The heartbeat sets `drained` and the queue's figures. */

    /* Is called when the connection has been lost, with the core's context. */
    void (*on_lost)(void *context, const char *why);

    struct timer timer;
    bool in_flight;
    bool due_at_once; /* The next beat is not to wait for its usual time. */
    bool connected;
    bool ever_signed_in;
    bool triage_seen; /* The last beat found messages in `triage`. */
    bool ever_served;
    int64_t dead_dropped;
    struct hash offer_digest;
};

void heartbeat_start(struct heartbeat *heartbeat, struct intake *intake, struct batches *batches,
                     void (*on_lost)(void *context, const char *why));
void heartbeat_stop(struct heartbeat *heartbeat);

/* Beats now, or as soon as the beat in flight is answered. */
void heartbeat_now(struct heartbeat *heartbeat);
