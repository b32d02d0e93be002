/* All of a worker's pools, and the scratch folders of their cells.
 *
 * Policies that share an environment share two pools. The lean one always runs. The full one also holds SciPy
 * and the like, which would make every fork slower, so it starts when a job first needs it and ends when none
 * has for a while. */
#pragma once

#include "queue/endpoint.h"
#include "worker/policies/policy.h"
#include "worker/supervisor/pool.h"

struct stable;

struct stable_options {
    const struct policy_set *policies; /* must outlive the stable */
    const char *scratch_parent;
    int spares; /* per pool */
    int landlock_abi;
    bool huge_pages;

    /* As a pool's, for the lean ones. */
    void (*changed)(void *context, const char *fatal);
    void *context;

    /* What must be hidden from cells besides each other's folders: the frame cache and the config, or NULL.
     */
    const char *private_paths[2];
    struct secret_files secret_files; /* the same */
};

/* Needs children_start. */
int stable_new(struct loop *loop, const struct stable_options *options, struct stable **ret,
               struct error *err);

/* Once no execution runs. It waits for every child, and so includes children_finish. */
void stable_free(struct stable *stable);

bool stable_is_ready(const struct stable *stable);

/* The pool for this code; with absent code, the lean one. */
struct pool *stable_pool(struct stable *stable, const struct policy *policy, struct span code);

/* pool_replenish, for each pool that runs. */
void stable_replenish(struct stable *stable, bool warm);
