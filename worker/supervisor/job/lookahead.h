/* The look-ahead check: runs a job again on its frames cut at several times, each time in a new cell that
 * holds only the cut data. The glue, in cells of its own, chooses the times and compares the values. */
#pragma once

#include "worker/supervisor/job/orders.h"

struct lookahead;

/* Checks the `ok` job that gave `outcome` on `frames`. It adds the verdict to `outcome`, with an event for a
 * leak, and calls `done` from the loop. All that it is given must outlive it. */
struct lookahead *lookahead_start(struct orders *orders, const int *frames, struct outcome *outcome,
                                  int64_t suspect_line, void (*done)(void *context), void *context);

/* Whether it is done or not. The owner cancels `orders`. */
void lookahead_free(struct lookahead *check);

/* Sets the verdict `unchecked`. */
void lookahead_skip(struct outcome *outcome, struct span reason);
