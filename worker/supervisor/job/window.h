/* Windows: the rows and columns of a frame that a job may see. A cell that runs no job code cuts them into
 * a new frame, so that what is withheld never enters the job's memory. */
#pragma once

#include "worker/supervisor/job/cell_runner.h"

bool window_is_whole(const struct job_frame *frame);

/* Names the window of the frame `id` in the host's cache. */
struct hash window_key(const struct hash *id, const struct job_frame *frame);

/* The frame as a job would name it to get the same data: an id, or a map with the id as `ref`. */
void window_put_reference(struct buf *out, const struct hash *id, const struct job_frame *frame);

/* Cuts `frame`'s window out of `whole`, into `out`. */
void window_cut(struct cell_runner *runner, const struct job_frame *frame, int whole, int out,
                cell_runner_callback *done, void *context);
