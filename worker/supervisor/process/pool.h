/* A zygote and its spare cells. Once it has made a cell it never gives up: after a failure it tries again,
 * with longer and longer pauses. */
#pragma once

#include "worker/frames/folder.h"
#include "worker/supervisor/process/cell.h"

struct pool;

struct pool_options {
    struct span configuration; /* the payload of ZYGOTE_CONFIGURE; copied */
    /* Cells get their folders in the second, which lies in the first. Both must outlive the pool. */
    const struct folder *shared_scratch;
    const struct folder *own_scratch;
    int spares;

    /* While the pool keeps failing, its requests go to this one. Without one, they are refused. */
    struct pool *fallback;

    /* It became ready, or stopped being so. `fatal` is NULL unless it has given up, which it does if it has
     * no fallback and cannot make its first cell. The hook itself may be NULL. */
    void (*changed)(void *context, const char *fatal);
    void *context;
};

/* A request for a cell, owned by whoever makes it. */
struct pool_request {
    void (*granted)(void *context, struct cell *cell);
    void (*refused)(void *context, const char *why);
    void *context;
    /* In place of `granted`, for a requester that needs a cell of another kind and asks the zygote itself. */
    void (*granted_zygote)(void *context, struct zygote *zygote, const char *scratch_root);
    struct pool *pool; /* NULL unless it waits */
    struct pool_request *next;
};

struct pool *pool_new(struct loop *loop, const struct pool_options *options);
void pool_free(struct pool *pool);

/* Starts the zygote, unless it runs. The first request does so too. */
void pool_start(struct pool *pool);

/* Ends the zygote and the spares, unless a request waits. */
void pool_retire(struct pool *pool);

bool pool_is_ready(const struct pool *pool);

/* Why the pool keeps failing to make cells, or NULL. */
const char *pool_failure(const struct pool *pool);

/* The payload of its zygote's ZYGOTE_READY, and the packed map of library versions in that. Both are empty
 * until the pool has been ready. */
struct span pool_description(const struct pool *pool);
struct span pool_versions(const struct pool *pool);

/* As zygote_tuning, and empty while no zygote runs. */
struct span pool_tuning(const struct pool *pool);

/* Grants a cell, at once where there is a spare. The cell is then the requester's to discard. */
void pool_request(struct pool *pool, struct pool_request *request);
void pool_withdraw(struct pool_request *request);

/* Forks and warming compete with jobs and replies for the cores, so a pool forks by itself only when it has
 * run out. This tops it up; with `warm`, its spares are warmed too, until the next request. */
void pool_replenish(struct pool *pool, bool warm);
