/* Runs one job's assignments, one at a time: the job's code, and calls of paddock's
 * own Python functions, which cut windows and compare values. */
#pragma once

#include "schemas/job.h"
#include "worker/supervisor/job/compiled.h"
#include "worker/supervisor/job/execution.h"
#include "worker/supervisor/process/pools.h"

/* The owner sets the members above the gap, and leaves the rest zero. */
struct cell_runner {
    struct loop *loop;
    struct pools *pools;
    const struct job *job;
    const struct policy *policy;
    struct limits limits;
    int64_t host_threads; /* lowers the policy's limit on threads, unless it is 0 */
    /* Hears that the host is at fault. If it returns true it has ended all work on the job, and freed the
     * runner, so no `done` runs. It may be NULL. */
    bool (*requeue)(void *owner, const struct host_fault *fault);
    void *owner;
    struct compiled_store *compiled; /* It may be NULL. */
    struct span pick;                /* packed: what a quiet run is to pick for a check, or absent */
    struct cell **kept;              /* where calls leave their cell for the next call, or NULL */

    struct pool *pool; /* that the job's code last ran in */
    struct execution *execution;
    bool gets_both_forms; /* The value comes as a pair: native for `keep`, and as `tables` asks. */
    bool gets_compiled;   /* The cell was asked for CELL_COMPILED, which is to be kept under this key. */
    struct hash compiled_key;
    struct buf payload;
    struct buf fds;
    void (*done)(void *context, struct report *report);
    void *context;
};

typedef void cell_runner_callback(void *context, struct report *report);

/* A runner with no job yet, which has the policy, `requeue` and the worker's shared parts of `model`. */
struct cell_runner cell_runner_like(const struct cell_runner *model);

/* The pool whose zygote has the libraries that `job` seems to need. */
struct pool *cell_runner_choose_pool(const struct cell_runner *runner, const struct job *job);

/* Runs the job's code on these frames, one per `job->frames`, which are followed by its stored files. `quiet`
 * skips the preview and the artifacts. */
void cell_runner_run_job(struct cell_runner *runner, const int *frames, bool quiet,
                         cell_runner_callback *done, void *context);

/* The same in a chain cell, which stays the caller's. */
void cell_runner_run_step(struct cell_runner *runner, struct chain_cell *chain, const int *frames, bool quiet,
                          enum step_end then, cell_runner_callback *done, void *context);

/* Like cell_runner_run_job, but the cell only compiles the code until execution_let_run is called on
 * `runner->execution`. */
void cell_runner_head_start(struct cell_runner *runner, const int *frames, cell_runner_callback *done,
                            void *context);

/* Calls `paddock_cell.calls.CALLS[name]` with packed `args`. It may write to `out`, unless that is -1. Its
 * limits come from the policy and the size of the inputs, not from the job, whose code does not run. */
void cell_runner_call(struct cell_runner *runner, const char *name, struct span args, const int *inputs,
                      size_t count, int out, cell_runner_callback *done, void *context);

/* Calls `requeue`, if there is one. After true, the caller must touch nothing that belongs to the job. */
bool cell_runner_requeue(struct cell_runner *runner, const struct host_fault *fault);

/* Cancels what runs, and leaves `runner` as {0}. */
void cell_runner_free(struct cell_runner *runner);
