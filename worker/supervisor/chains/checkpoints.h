/* The checkpoints that a worker holds in memory, each as a frozen cell. They are a cache: any of them may be
 * evicted at any time, and is then rebuilt by replay. */
#pragma once

#include "schemas/job.h"
#include "worker/supervisor/chains/chain_cell.h"

struct checkpoints;
struct checkpoint;

struct checkpoints_options {
    int64_t memory_cap; /* in bytes, over their memory and their files */
    int count_cap;      /* 0 holds none */
    int spares;         /* how many forks may wait for a job that has not come yet */
    void (*evicted)(void *context, const char *key);
    void *context;
};

struct checkpoints_stats {
    int64_t held;
    int64_t count_cap;
    int64_t bytes;
    int64_t memory_cap;
    uint64_t hits;     /* jobs that found their checkpoint in memory */
    uint64_t rebuilds; /* replays that were started for those that did not */
    uint64_t evictions;
};

struct checkpoints *checkpoints_new(struct loop *loop, const struct checkpoints_options *options);

/* Once no job runs. It calls no hook, and turns the loop until every chain cell is gone. */
void checkpoints_free(struct checkpoints *store);

struct checkpoints_stats *checkpoints_stats(struct checkpoints *store);

/* What the store is told of a checkpoint. It copies all of it. */
struct checkpoint_label {
    const struct job *job;
    const char *key;
    const struct policy *policy;
    const char *note; /* for the reply of each job that continues it, or NULL */
};

/* Freezes a ready cell and holds it, evicting others to make room. It fails with -EFBIG for one that would
 * pass the memory cap alone, and with another error for one that cannot be frozen. The cell is then still the
 * caller's, and still ready. */
int checkpoints_hold(struct checkpoints *store, const struct checkpoint_label *label,
                     struct chain_cell *chain);

/* NULL where it is not held. The result lasts until the loop turns, or the store is changed. */
struct checkpoint *checkpoints_find(struct checkpoints *store, const char *run, const char *key);

/* A fork of the checkpoint, which is the caller's. It may be ready already, and no hook is then called. */
struct chain_cell *checkpoint_branch(struct checkpoint *checkpoint, struct chain_cell_hooks hooks);

const char *checkpoint_note(const struct checkpoint *checkpoint);

/* `why` is for the log. */
void checkpoint_evict(struct checkpoint *checkpoint, const char *why);
void checkpoints_evict_all(struct checkpoints *store, const char *why);

/* While the worker has time to spare: forks the checkpoints that are likeliest to be continued next. */
void checkpoints_replenish(struct checkpoints *store);
