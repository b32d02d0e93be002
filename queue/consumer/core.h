/* What every part of the consumer uses: its options, its jobs, and the means to make a link, to log Redis's
 * errors and to have work done later. consumer.c lists the parts. */
#pragma once

#include "base/clock.h"
#include "queue/consumer/local_job.h"
#include "queue/redis/link.h"

enum {
    BLOCK_S = 10,   /* A blocking command returns this often, so that a dead connection is noticed. */
    RETRY_MS = 250, /* The pause after Redis has answered with an error. */
};

struct core {
    struct loop *loop;
    struct consumer_options options; /* Its texts and spans are our own copies. */
    struct local_jobs jobs;          /* The heartbeat renews the leases of all of these. */

    bool claiming;     /* The worker has asked for jobs. */
    bool draining;     /* The worker is stopping, and reads and claims no more. */
    bool closing;      /* The consumer is being freed, so callbacks must start nothing. */
    bool signed_in;    /* The last heartbeat succeeded. */
    bool should_claim; /* Jobs may be waiting that Redis will not wake this worker for. */

    /* What cut this worker off from Redis may have cut off the others. They have until this time to come
     * back. */
    int64_t others_back_by_ms;

    /* The two timers call these with `context`. */
    void (*on_advance)(void *context);
    void (*on_retry)(void *context);
    void *context;
    struct timer advance;
    struct timer retry;

    char *last_error;
    int64_t last_error_ms;
};

/* The caller sets the two callbacks and their context afterwards. */
void core_init(struct core *core, struct loop *loop, const struct consumer_options *options);
void core_free(struct core *core);

struct link *core_new_link(struct core *core, void (*changed)(void *context, const char *why), void *context);

/* Has every part do what the state now calls for, at the end of this turn of the loop. */
void core_advance(struct core *core);

/* Has what failed sent again after RETRY_MS. No claim or sweep starts until then. */
void core_retry_later(struct core *core);

/* Logs an error that Redis answered with. The same one is logged at most once a minute. */
void core_log_error(struct core *core, int result, const char *why);

/* Until this is true, the worker reaps no lease, and refuses no job for want of a worker that can run it. */
static inline bool core_knows_all_workers(const struct core *core) {
    return now_ms() >= core->others_back_by_ms;
}

static inline bool core_wants_jobs(const struct core *core) {
    return core->claiming && !core->draining;
}
