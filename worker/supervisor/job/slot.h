/* One job on its way through a worker: its frames, its cell, the look-ahead check, its outcome. */
#pragma once

#include "queue/consumer.h"
#include "worker/supervisor/job/inputs.h"
#include "worker/supervisor/job/lookahead.h"

/* What all the slots of a worker share. */
struct slot_context {
    struct loop *loop;
    const struct policy_set *policies;
    struct pools *pools;
    struct supplier *supplier;
    const char *worker;
    int landlock_abi;

    /* The job is over. The slot is already free again; `outcome` may be taken. */
    void (*finished)(void *context, struct lease *lease, struct outcome *outcome);
    void *context;
};

/* Starts as {.shared = …}. */
struct slot {
    const struct slot_context *shared;
    struct lease *lease; /* NULL while it is free */
    struct orders orders;
    struct inputs inputs;
    struct lookahead *lookahead;
    struct outcome outcome;
};

/* Fails for a job that names a policy that this worker lacks, or asks for more than that policy gives. */
int slot_vet(const struct policy_set *policies, const struct job *job, const struct policy **ret,
             struct error *err);

/* Has a cell open the frames of a job that is not yet claimed, and scan and compile it. False, with the slot
 * still free, where a frame would have to be fetched or cut. */
bool slot_prepare(struct slot *slot, struct lease *lease);

/* In a free slot, or the one where it was prepared. `finished` may run before this returns. */
void slot_start(struct slot *slot, struct lease *lease);

/* Stops the job and frees the slot, with no outcome. */
void slot_clear(struct slot *slot);
