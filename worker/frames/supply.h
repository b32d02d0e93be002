/* Gets one entry of the cache without blocking the loop: from the cache, from whoever on the host is already
 * filling it, or else by filling it, with a frame from Redis or with bytes that the caller makes. */
#pragma once

#include "base/loop.h"
#include "queue/redis/endpoint.h"
#include "worker/frames/cache.h"

struct supplier {
    struct loop *loop;
    struct cache *cache;
    const struct endpoint *endpoint;
    const char *queue;
    int threads; /* that are still at work, and use all of the above */
};

struct supply;

enum {
    SUPPLY_WORKERS_FAULT = -ECHILD, /* it is out of descriptors, or may not write in its cache */
};

struct supply_hooks {
    /* NULL for a stored frame, whose id is the key. Else it is the caller's turn to make the bytes, and then
     * to call supply_provide or supply_cancel. */
    void (*make)(void *context);
    /* `fd` is the caller's, or a negative errno with `why`: -ENOSPC for want of room, SUPPLY_WORKERS_FAULT,
     * or another where the frame is missing or wrong. The supply is gone. */
    void (*done)(void *context, int fd, const char *why);
    void *context;
};

/* The hooks run from the loop. Try cache_open first, which is quicker where it works. */
struct supply *supply_start(struct supplier *supplier, const struct hash *key,
                            const struct supply_hooks *hooks);

/* Takes `fd`, and copies its whole content into the cache. */
void supply_provide(struct supply *supply, int fd);

void supply_cancel(struct supply *supply);
