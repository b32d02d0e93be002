/* Pools whose zygotes also hold the libraries that jobs keep importing, such as seaborn or SymPy.
 *
 * A job gets such a pool only if the pool has just the libraries that its own text imports, so what it finds
 * loaded never depends on other jobs. A zygote imports only names that a policy lists, never a job's text. */
#pragma once

#include "worker/policies/policy.h"
#include "worker/supervisor/process/pool.h"

/* Starts as {0}, but for the first three members. */
struct library_pools {
    struct loop *loop;
    /* Makes a pool like `base`, which also imports the packed list `libraries`. */
    struct pool *(*make)(void *context, struct pool *base, struct span libraries);
    void *context;

    struct library_pool *first;
    size_t count;
};

/* The pool that has what `base` has and what `code` imports, if it is ready; otherwise `base`. The second
 * job to want such a pool starts it, and no job waits for it. */
struct pool *library_pools_choose(struct library_pools *pools, struct pool *base, const struct policy *policy,
                                  struct span code);

void library_pools_replenish(struct library_pools *pools, bool warm);
void library_pools_free(struct library_pools *pools);
