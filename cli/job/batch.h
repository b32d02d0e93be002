/* Sends jobs and waits for all their replies, through the Redis that the user named or else a private one. */
#pragma once

#include "cli/job/draft.h"
#include "queue/live.h"

/* An entry for the command's own table of options. */
#define BATCH_WAIT_OPTION                                                                                    \
    { "wait", "SECONDS", "how long to go on waiting with no worker or no Redis (default: 3)" }

struct batch {
    const struct args *args;
    struct draft *draft;
    size_t count;
    bool is_sweep; /* each job's id follows from the draft's id and the job's params */
    int slots;     /* the default for a private worker, or 0 for the worker's own */

    /* Follows what the one job prints, where the queue's workers can publish that. If a signal ends the wait,
     * `receive` is then given the `cancelled` reply. May be NULL. */
    struct live_reader *live;

    /* Makes the draft into job `index`. May be NULL. */
    void (*prepare)(void *context, size_t index);
    /* Is given each whole reply as it comes, and may take its bytes. */
    void (*receive)(void *context, size_t index, struct buf *reply);
    /* Is called where a signal or a fault ends the wait. May be NULL. */
    void (*cut_short)(void *context);
    void *context;
};

/* True where no flag or setting names a Redis. */
bool batch_is_private(const struct args *args);

/* Gives EXIT_DONE once every job has been answered. Otherwise the user has been told why not. A signal that
 * ends the process cancels the jobs that have no reply yet. */
int batch_run(const struct batch *batch);
