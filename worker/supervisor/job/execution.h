/* One assignment in one cell, from the request for the cell to the outcome. It enforces limits from outside
 * the cell, where no job code can catch them or put them off. */
#pragma once

#include "worker/supervisor/job/assignment.h"
#include "worker/supervisor/job/report.h"
#include "worker/supervisor/process/pool.h"

struct execution;

/* `done` runs once, from the loop, and may take what the report's outcome holds. The execution is gone then.
 * If the host was at fault, the report says so, and its outcome is what to answer where the job is not put
 * back.
 */
struct execution *execution_start(struct loop *loop, struct pool *pool, const struct assignment *assignment,
                                  void (*done)(void *context, struct report *report), void *context);

/* Ends a head start: the job has been claimed, so its code may run. Its wall clock starts now. */
void execution_let_run(struct execution *execution);

/* What the cell has printed and used until now. It changes with the next turn of the loop. */
const struct outcome *execution_so_far(struct execution *execution);

/* Kills the cell. `done` will not run. */
void execution_cancel(struct execution *execution);
