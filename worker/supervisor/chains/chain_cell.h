/* The supervisor's handle on a cell that runs the steps of a chain. It is the first of a family, or a fork of
 * a frozen cell. Between steps it is kept stopped. */
#pragma once

#include "worker/policies/policy.h"
#include "worker/supervisor/chains/family.h"
#include "worker/supervisor/chains/saved_folder.h"
#include "worker/supervisor/process/pool.h"

enum chain_cell_state {
    CHAIN_STARTING, /* It is being forked, and its folder copied. */
    CHAIN_READY,    /* It can run a step. */
    CHAIN_RUNNING,  /* An execution has its cell. */
    CHAIN_FROZEN,   /* It runs no more steps, and can be forked. */
    CHAIN_LOST,     /* It is of no more use, and `why_lost` says why. */
};

struct chain_cell;

/* `changed` runs from the loop when the cell has become ready after starting, or has been lost. */
struct chain_cell_hooks {
    void (*changed)(void *context, struct chain_cell *chain);
    void *context;
};

struct chain_cell {
    struct loop *loop;
    enum chain_cell_state state;
    struct chain_cell_hooks hooks; /* Whoever takes the cell over sets its own. */
    struct error why_lost;
    struct pool *pool;    /* whose zygote its family came from */
    struct member member; /* Its `cell` is NULL while the first of a family waits for the zygote. */
    double replay_ms; /* what its steps took since `member.parent`, which is what rebuilding it would take */

    int64_t free_bytes;   /* of address space that is not the chain's state: the interpreter and the frames */
    int64_t zygote_bytes; /* the anonymous memory that the family's first cell was born with */
    int64_t born_bytes;   /* the same for this cell */
    struct saved_folder *saved; /* once it is frozen, unless it has no files */

    bool may_fork;
    struct pool_request request;
    struct chain_cell *forked_by; /* until that cell's part in the fork is over */
    int forks;                    /* that this cell has been asked for, and that are not over */
    char *copy;                   /* where its folder is being copied to */
    bool copying;
    int copy_result;
    bool discarded;
    bool ended; /* Its cell is discarded, and frees this in turn. */
    int64_t birth_deadline_ms;
    int64_t resting_cpu_ns;
    struct timer timer;
};

/* Starts a new family. Without `may_fork`, none of its cells can be frozen, and it starts a little sooner. */
struct chain_cell *chain_cell_start(struct loop *loop, struct pool *pool, bool may_fork,
                                    struct chain_cell_hooks hooks);

struct chain_cell *chain_cell_fork(struct chain_cell *frozen, struct chain_cell_hooks hooks);

/* Gets a ready cell going, under the memory and CPU limits of a step that brings these frames. After a `last`
 * step it can run no other. It fails with -ENOMEM where the cell already holds more than the limit. */
int chain_cell_begin_step(struct chain_cell *chain, const struct limits *limits, const int *frames,
                          size_t frame_count, bool last, struct error *err);

/* Takes its cell back from the execution, and stops it. If the step ended ok and was not the last, it is then
 * ready or lost. Otherwise it is only good to discard. */
void chain_cell_end_step(struct chain_cell *chain, double run_ms);

/* False where its family cannot fork, as on a host that gives no seccomp listener. */
bool chain_cell_may_freeze(const struct chain_cell *chain);

/* Freezes a ready cell whose last step prepared for that. It fails with -EFBIG where its files pass `room`
 * bytes. After any failure the cell is as it was. */
int chain_cell_freeze(struct chain_cell *chain, const struct policy *policy, int64_t room);

/* False for a stopped cell that can no longer be forked, or that has found a way to run. */
bool chain_cell_is_sound(const struct chain_cell *chain);

/* Anonymous memory, in bytes. Both figures leave out the zygote's. */
struct chain_cell_memory {
    int64_t whole; /* all that it holds, whether or not its ancestors hold that too */
    int64_t own;   /* an estimate of what it does not share with its parent */
};

struct chain_cell_memory chain_cell_memory(const struct chain_cell *chain);

/* The nearest of its ancestors that still exists, or NULL. */
struct chain_cell *chain_cell_parent(const struct chain_cell *chain);

/* Gives the cell up, in any state. No hook is called after this. It does nothing with NULL. */
void chain_cell_discard(struct chain_cell *chain);

/* How many there are, in any state. */
int chain_cells_count(void);

/* Once all are discarded: turns the loop until they are gone. */
void chain_cells_await_end(struct loop *loop);
