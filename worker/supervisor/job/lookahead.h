/* The look-ahead check: runs a job again on its frames cut at several times, each time in a new cell that
 * holds only the cut data. Other cells, which run no job code, choose the times and compare the values. */
#pragma once

#include "worker/supervisor/job/cell_runner.h"

struct lookahead;

/* Checks the `ok` job that gave `outcome` on `frames`. It adds the verdict to `outcome`, with an event for a
 * leak, and calls `done` from the loop. All that it is given must outlive it. */
struct lookahead *lookahead_start(struct cell_runner *runner, const int *frames, struct outcome *outcome,
                                  int64_t suspect_line, void (*done)(void *context), void *context);

/* Whether it is done or not. The owner cancels `runner`. */
void lookahead_free(struct lookahead *check);

/* Sets the verdict `unchecked`. */
void lookahead_skip(struct outcome *outcome, struct span reason);
