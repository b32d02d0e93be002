/* The two things that a cell can be told to do, packed and started: a job, and a call of the pandas glue. */
#pragma once

#include "schemas/job.h"
#include "worker/supervisor/job/execution.h"
#include "worker/supervisor/process/pools.h"

/* One job's use of cells, one at a time. The first six members are the owner's to set. */
struct orders {
    struct loop *loop;
    struct pools *pools;
    const struct job *job;
    const struct policy *policy;
    struct limits limits;
    bool held; /* the job's code is not to run before orders_let_run */

    struct pool *pool; /* that the job's code last ran in */
    struct execution *execution;
    struct buf payload;
    struct buf fds;
    void (*done)(void *context, struct report *report);
    void *context;
};

typedef void orders_callback(void *context, struct report *report);

/* Runs the job's code on these frames, one per `job->frames`. `quiet` skips the preview and the artifacts. */
void orders_run_job(struct orders *orders, const int *frames, bool quiet, orders_callback *done,
                    void *context);

/* Calls the glue with packed `args`. It may write to `out`, unless that is -1. Its limits come from the
 * policy and the size of the inputs, not from the job, whose code does not run. */
void orders_call(struct orders *orders, const char *name, struct span args, const int *inputs, size_t count,
                 int out, orders_callback *done, void *context);

void orders_let_run(struct orders *orders);

/* Cancels what runs. */
void orders_free(struct orders *orders);
