/* Gathers a descriptor for each of a job's frames, fetching frames and cutting windows that the host lacks.
 */
#pragma once

#include "worker/frames/supply.h"
#include "worker/supervisor/job/orders.h"

/* The first six members are the owner's to set. */
struct inputs {
    struct supplier *supplier;
    struct orders *orders;
    const struct hash *ids;
    struct outcome *outcome; /* gets the reason where a frame cannot be had */
    void (*done)(void *context, bool complete);
    void *context;

    int *fds;
    size_t count; /* gathered so far */
    struct supply *whole_supply;
    struct supply *window_supply;
    int whole; /* the frame that a window is being cut from */
    int cut;
};

/* `done` runs before this returns where the cache has them all. */
void inputs_gather(struct inputs *inputs);
/* In place of that: true where the cache has them all. It fetches nothing, and `done` does not run. */
bool inputs_open_cached(struct inputs *inputs);
void inputs_free(struct inputs *inputs);
