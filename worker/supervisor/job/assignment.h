/* What a cell is given to do: a job's code, or a call of one of paddock's own Python functions. */
#pragma once

#include "worker/policies/policy.h"
#include "worker/supervisor/chains/chain_cell.h"

/* All that it points at must outlive its execution. */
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

    /* For a call, or NULL. A cell that waits here takes the call, and one whose call ends ok is left here. If
     * it dies as it waits, this becomes NULL. */
    struct cell **kept;

    /* For a step of a chain: the cell to run it in, which stays its owner's, and what that does afterwards.
     */
    struct chain_cell *chain;
    enum step_end then;
    size_t frame_count; /* of `fds`, which start with the frames */
};
