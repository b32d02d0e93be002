/* One assignment in one cell, from the request for the cell to the outcome. It enforces limits from outside
 * the cell, where no job code can catch them or put them off. */
#pragma once

#include "worker/policies/policy.h"
#include "worker/supervisor/chains/chain_cell.h"
#include "worker/supervisor/job/report.h"
#include "worker/supervisor/process/pool.h"

/* What a cell is given to do: a job's code, or a call of one of paddock's own Python functions. All that it
 * points at must outlive the execution. */
struct assignment {
    enum cell_message kind; /* CELL_JOB or CELL_CALL */
    struct span payload;
    const int *fds;
    size_t fd_count;
    struct span code; /* to quote the line that was running */
    struct limits limits;
    int64_t threads;             /* the most at once, or 0 for no limit */
    const struct policy *policy; /* for the scratch caps */
    bool keeps_files;            /* Its files are to come back even if it ends at a limit. */
    bool brings_files;           /* Its folder is filled before its code runs. */
    bool head_start;             /* the code is compiled, but runs only after execution_let_run */

    /* For a step of a chain: the cell to run it in, which stays its owner's, and what that does afterwards.
     */
    struct chain_cell *chain;
    enum step_end then;
    size_t frame_count; /* of `fds`, which start with the frames */
};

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
