/* Gathers a descriptor for each of a job's frames, fetching frames and cutting windows that the host lacks.
 * The job's stored files follow, and are fetched and cached in the same way. */
#pragma once

#include "worker/supervisor/job/whole_frame.h"

/* The owner sets the members above the gap, and leaves the rest zero. */
struct inputs {
    struct frame_loader *loader;
    struct cell_runner *runner;
    const struct hash *ids;
    struct outcome *outcome; /* gets the reason where a frame cannot be had */
    void (*done)(void *context, bool complete);
    void *context;

    int *fds;
    size_t count; /* gathered so far */
    struct whole_frame *whole_load;
    struct frame_load *load; /* of a window or a stored file */
    int whole;               /* the frame that a window is being cut from */
    int cut;
};

/* `done` runs before this returns where the cache has them all. */
void inputs_gather(struct inputs *inputs);
/* An alternative to inputs_gather, which says whether the cache has them all. It fetches nothing, and `done`
 * does not run. */
bool inputs_open_cached(struct inputs *inputs);
void inputs_free(struct inputs *inputs);
