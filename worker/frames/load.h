/* Gets one entry of the cache without blocking the loop: from the cache, from whoever on the host is already
 * filling it, or else by filling it, with a frame from Redis or with bytes that the caller makes. */
#pragma once

#include "base/loop.h"
#include "queue/redis/endpoint.h"
#include "worker/frames/cache.h"

struct frame_loader {
    struct loop *loop;
    struct cache *cache;
    const struct endpoint *endpoint;
    const char *queue;
    int threads; /* that are still at work, and use all of the above */
};

struct frame_load;

enum {
    LOAD_WORKERS_FAULT = -ECHILD, /* The worker lacks descriptors or memory, or cannot write in its cache. */
};

struct load_failure {
    struct error why;
    uint64_t size; /* of the entry, or 0 where that is not yet known */
};

struct frame_load_hooks {
    /* NULL for a stored frame, whose id is the key. Else it is the caller's turn to make the bytes, and then
     * to call frame_load_provide or frame_load_cancel. */
    void (*make)(void *context);
    /* `fd` is the caller's, or a negative errno with `failure`: -ENOSPC for want of room, LOAD_WORKERS_FAULT,
     * or another where the frame is missing or wrong. The load is gone. */
    void (*done)(void *context, int fd, const struct load_failure *failure);
    void *context;
};

/* The hooks run from the loop. Try cache_open first, which is quicker where it works. */
struct frame_load *frame_load_start(struct frame_loader *loader, const struct hash *key,
                                    const struct frame_load_hooks *hooks);

/* What a caller needs before it can make an appended frame's bytes. */
struct gathering {
    struct hash id;
    int target; /* an empty file, which becomes the load's */
    /* Opens a whole version that the host has, or fails. It runs on another thread. */
    int (*open_version)(struct cache *cache, const struct hash *id);
    /* `fds` are `target`, with what frames_fetch_all gave, and then the version that was opened, if any. They
     * stay the load's. It is again the caller's turn. The context is that of the hooks. */
    void (*done)(void *context, const int *fds, size_t count);
};

/* For the hook `make`. A failure ends the load, and after an outage of Redis `make` runs again. */
void frame_load_gather(struct frame_load *load, const struct gathering *gathering);

/* Takes `fd`, and copies its whole content into the cache. */
void frame_load_provide(struct frame_load *load, int fd);

void frame_load_cancel(struct frame_load *load);
