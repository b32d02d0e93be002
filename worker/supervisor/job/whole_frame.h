/* Gets a whole frame as one block. Where its id names an addition (schemas/frame.md), a cell joins the rows,
 * once for each version on a host, starting from the newest version that the host has. */
#pragma once

#include "worker/frames/load.h"
#include "worker/supervisor/job/cell_runner.h"

struct whole_frame;

/* Gives a descriptor, or -ENOENT where the cache lacks the frame. It never waits. */
int whole_frame_open(struct cache *cache, const struct hash *id);

/* `done` is as in struct frame_load_hooks. The result is gone when that runs. */
struct whole_frame *whole_frame_load(struct frame_loader *loader, struct cell_runner *runner,
                                     const struct hash *id,
                                     void (*done)(void *context, int fd, const struct load_failure *failure),
                                     void *context);

/* Free the runner first, since its cell may be joining the rows. */
void whole_frame_cancel(struct whole_frame *frame);
