/* One job on its way through a worker: its frames, its cell, its checks, its outcome. */
#pragma once

#include "queue/consumer.h"
#include "worker/supervisor/checks/checker.h"
#include "worker/supervisor/health.h"
#include "worker/supervisor/job/inputs.h"
#include "worker/supervisor/job/live.h"
#include "worker/supervisor/job/resume.h"

/* What all the slots of a worker share. */
struct slot_context {
    struct loop *loop;
    struct consumer *consumer;
    const struct policy_set *policies;
    struct pools *pools;
    struct compiled_store *compiled;
    struct frame_loader *loader;
    const char *worker;
    int landlock_abi;
    struct health *health;
    struct checkpoints *checkpoints;
    struct lender *lender;
    int64_t host_threads; /* as in `struct cell_runner` */

    /* The job is over. The slot is already free again; `outcome` may be taken. */
    void (*finished)(void *context, struct lease *lease, struct outcome *outcome);
    /* The host was at fault, so the job is to go back to the queue. The slot is already free again. */
    void (*requeue)(void *context, struct lease *lease, const char *why);
    void *context;
};

enum slot_state {
    SLOT_FREE,
    SLOT_HEAD_START,  /* The job is not yet claimed. A cell opens its frames, and scans and compiles it. */
    SLOT_ENDED_EARLY, /* The head start gave the outcome, such as a syntax error, which waits for the claim.
                       */
    SLOT_RESERVED,    /* The head start met a fault of the host. If the job is claimed, it starts afresh. */
    SLOT_GATHERING,   /* The job is claimed, and its frames are being fetched or cut. */
    SLOT_RESUMING,    /* It is a step of a chain, and its cell is being forked or its checkpoint rebuilt. */
    SLOT_RUNNING,     /* Its code runs. */
    SLOT_CHECKING,    /* It ended ok, and its checks run. */
};

/* Starts as {.shared = …}. */
struct slot {
    const struct slot_context *shared;
    enum slot_state state;
    struct lease *lease; /* NULL while it is free */
    struct cell_runner runner;
    struct inputs inputs;
    struct resume resume;
    struct chain_cell *chain; /* where a step runs, and where its state waits until the job has finished */
    struct checker *checker;
    struct live live;
    struct outcome outcome;
};

/* Has a cell open the frames of a job that is not yet claimed, and scan and compile it. False, with the slot
 * still free, for a step of a chain, and where a frame would have to be fetched or cut. */
bool slot_head_start(struct slot *slot, struct lease *lease);

/* Runs a claimed job, in a free slot or in the one where it had its head start. `finished` or `requeue` may
 * run before this returns. */
void slot_start(struct slot *slot, struct lease *lease);

/* Whether the slot has a job that this worker has claimed. */
bool slot_is_claimed(const struct slot *slot);

/* Stops a claimed job, and finishes it as `cancelled`, with what it has printed and used. */
void slot_cancel(struct slot *slot);

/* Stops the job and frees the slot, with no outcome. */
void slot_clear(struct slot *slot);
