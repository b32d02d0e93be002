/* All of a worker's pools, and the scratch folders of their cells.
 *
 * Policies that share an environment share two pools. The lean one always runs. The full one also holds SciPy
 * and the like, which would make every fork slower, so it starts when a job first needs it and ends when none
 * has for a while. library_pools.h adds pools for other libraries. */
#pragma once

#include "queue/redis/endpoint.h"
#include "worker/policies/policy.h"
#include "worker/supervisor/process/pool.h"

struct pools;

struct pools_options {
    const struct policy_set *policies; /* must outlive the pools */
    const char *scratch_parent;
    int spares; /* per pool */
    int landlock_abi;
    bool huge_pages;
    bool no_tuning;

    /* As in `struct pool_options`. It is called for the lean pools only. */
    void (*changed)(void *context, const char *fatal);
    void *context;

    /* What must be hidden from cells besides each other's folders: the frame cache and the config, or NULL.
     */
    const char *private_paths[2];
    struct secret_files secret_files; /* These are hidden too. */
};

/* Call children_start first. */
int pools_new(struct loop *loop, const struct pools_options *options, struct pools **ret, struct error *err);

/* Call it once no execution runs. It calls children_finish, and so waits for every child. */
void pools_free(struct pools *pools);

bool pools_are_ready(const struct pools *pools);

/* Why a lean pool keeps failing to make cells, or NULL. */
const char *pools_failure(const struct pools *pools);

/* The pool for this code; with absent code, the lean one. */
struct pool *pools_choose(struct pools *pools, const struct policy *policy, struct span code);

/* pool_replenish, for each pool that runs. */
void pools_replenish(struct pools *pools, bool warm);
