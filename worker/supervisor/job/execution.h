/* One job or one glue call in one cell, from the wish for the cell to the outcome. It holds the cell to the
 * CPU, wall, output and scratch limits, which no job code can catch or put off. */
#pragma once

#include "worker/policies/policy.h"
#include "worker/supervisor/job/report.h"
#include "worker/supervisor/process/pool.h"

/* All that it points at must outlive the execution. */
struct order {
    enum cell_message kind; /* CELL_JOB or CELL_CALL */
    struct span payload;
    const int *fds;
    size_t fd_count;
    struct span code; /* to quote the line that was running */
    struct limits limits;
    const struct policy *policy; /* for the scratch caps */
    bool held;                   /* a job that is to be prepared, and to run only after execution_let_run */
};

struct execution;

/* `done` runs once, from the loop, and may take what the report's outcome holds. The execution is gone then.
 */
struct execution *execution_start(struct loop *loop, struct pool *pool, const struct order *order,
                                  void (*done)(void *context, struct report *report), void *context);

/* Lets a held job run. Its wall clock starts now. */
void execution_let_run(struct execution *execution);

/* Kills the cell. `done` will not run. */
void execution_cancel(struct execution *execution);
