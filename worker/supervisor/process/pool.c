#include "worker/supervisor/process/pool.h"

#include "base/log.h"
#include "worker/supervisor/process/touched_pages.h"

#include <stdlib.h>

enum {
    LASTING_FAILURES = 4,              /* After this many in a row, requests no longer wait. */
    FIRST_RETRY_MS = 25,               /* The pause doubles with each failure. */
    MOST_DOUBLINGS = 7,                /* to 3 seconds */
    MOST_DOUBLINGS_WITH_FALLBACK = 15, /* to 14 minutes, since jobs run meanwhile */
    /* A zygote that was stopped, or that hangs in an import, would hold its jobs' leases for ever. */
    START_TIMEOUT_MS = 300 * 1000,
    FORK_TIMEOUT_MS = 30 * 1000,
};

struct pool {
    struct loop *loop;
    struct pool_options options;
    struct buf configuration;
    struct buf description;
    struct zygote *zygote;
    bool ready;
    bool has_served; /* it has made a cell, so a failure is no fault of the set-up */
    bool given_up;
    bool warm;
    int failures;         /* in a row */
    struct error failure; /* the latest */
    struct timer retry;
    struct timer timeout;
    struct cell *cells; /* forking and spare, the latest to change first */
    struct pool_request *waiting;
    struct buf touched_pages; /* by the first tuned spare that was warmed */
};

static void serve(struct pool *pool);
static struct cell *best_spare(const struct pool *pool);

static void notify(struct pool *pool, const char *fatal) {
    if (pool->options.changed)
        pool->options.changed(pool->options.context, fatal);
}

static void unlink_cell(struct pool *pool, struct cell *cell) {
    struct cell **link = &pool->cells;
    while (*link && *link != cell)
        link = &(*link)->next;
    if (*link)
        *link = cell->next;
}

static void link_cell(struct pool *pool, struct cell *cell) {
    cell->next = pool->cells;
    pool->cells = cell;
}

/* Either the cells that are still being forked, or all the others. */
static void discard_cells(struct pool *pool, bool forking) {
    for (struct cell *cell = pool->cells, *next; cell; cell = next) {
        next = cell->next;
        if ((cell->state == CELL_FORKING) == forking) {
            unlink_cell(pool, cell);
            cell_discard(cell);
        }
    }
}

static void stop_zygote(struct pool *pool) {
    zygote_stop(pool->zygote);
    pool->zygote = NULL;
    pool->ready = false;
    timer_stop(&pool->timeout);
    buf_free(&pool->touched_pages);
    discard_cells(pool, true);
    for (struct cell *cell = pool->cells; cell; cell = cell->next)
        cell->is_tuned = false;
}

static void on_retry(void *context) {
    struct pool *pool = context;
    /* While jobs can use the fallback, starting Python again is left to the next one that asks. */
    if (pool->options.fallback && pool_failure(pool))
        return;
    pool_start(pool);
    serve(pool);
}

/* Requests do not wait through the pauses of a pool that keeps failing. */
static void turn_away_requests(struct pool *pool) {
    while (pool->waiting && pool_failure(pool) && timer_running(&pool->retry)) {
        struct pool_request *request = pool->waiting;
        pool_withdraw(request);
        if (pool->options.fallback)
            pool_request(pool->options.fallback, request);
        else
            request->refused(request->context, pool->failure.text);
    }
}

static void note_failure(struct pool *pool, const char *why) {
    if (timer_running(&pool->retry) || pool->given_up)
        return;
    if (!pool->has_served && !pool->options.fallback) {
        pool->given_up = true;
        notify(pool, why);
        return;
    }
    error_set(&pool->failure, "%s", why);
    pool->failures++;
    if (!pool->has_served && pool->failures < LASTING_FAILURES) /* Trying again at once would not help. */
        pool->failures = LASTING_FAILURES;
    else if (pool_failure(pool) && pool->ready && best_spare(pool)) /* It can still serve a request. */
        pool->failures = LASTING_FAILURES - 1;

    if (!pool_failure(pool))
        log_event(LOG_WARNING, "zygote.retry", "%s; trying again", why);
    else if (pool->options.fallback)
        log_event(LOG_WARNING, "zygote.lean_only", "%s; for now, each job imports those libraries itself",
                  why);
    int most = pool->options.fallback ? MOST_DOUBLINGS_WITH_FALLBACK : MOST_DOUBLINGS;
    timer_start(&pool->retry, pool->loop, FIRST_RETRY_MS << (pool->failures < most ? pool->failures : most),
                on_retry, pool);
    turn_away_requests(pool);
    notify(pool, NULL);
}

static void note_success(struct pool *pool) {
    bool was_failing = pool_failure(pool);
    pool->has_served = true;
    pool->failures = 0;
    if (was_failing)
        notify(pool, NULL);
}

static void on_zygote_lost(void *context, const char *why) {
    struct pool *pool = context;
    pool->zygote = NULL;
    stop_zygote(pool);
    note_failure(pool, why);
}

static void on_zygote_timeout(void *context) {
    stop_zygote(context);
    note_failure(context, "the zygote does not answer");
}

static void on_zygote_ready(void *context, struct span description) {
    struct pool *pool = context;
    timer_stop(&pool->timeout);
    pool->description.len = 0;
    buf_add_span(&pool->description, description);
    pool->ready = true;
    if (best_spare(pool))
        pool->failures = 0;
    serve(pool);
    notify(pool, NULL);
}

/* An earlier spare is slower, and keeps the memory that the zygote had before its tuning. */
static void on_zygote_tuned(void *context) {
    struct pool *pool = context;
    discard_cells(pool, false);
    serve(pool);
}

static size_t count_cells(const struct pool *pool, bool only_forking) {
    size_t count = 0;
    for (const struct cell *cell = pool->cells; cell; cell = cell->next)
        count += !only_forking || cell->state == CELL_FORKING;
    return count;
}

static void on_cell_event(void *context, struct cell *cell) {
    struct pool *pool = context;
    unlink_cell(pool, cell);
    if (cell->state == CELL_DEAD) {
        CLEANUP(free_pointer)
        char *why = xstrdup(cell->broken            ? cell->broken
                            : cell->status_file < 0 ? "the zygote could not fork a cell"
                                                    : "a spare cell died");
        cell_discard(cell);
        note_failure(pool, why);
    } else {
        link_cell(pool, cell);
        if (cell->state != CELL_FORKING)
            note_success(pool);
        if (cell->state == CELL_WARM_SPARE && cell->is_tuned && pool->touched_pages.len == 0)
            touched_pages_list(cell->child.pid, &pool->touched_pages);
    }
    if (pool->ready && count_cells(pool, true) == 0)
        timer_stop(&pool->timeout);
    serve(pool);
}

/* Makes the scratch folders again after a tmp cleaner removed them, and says whether it did. */
static bool restore_scratch(const struct pool *pool) {
    folder_restore(pool->options.shared_scratch);
    return folder_restore(pool->options.own_scratch);
}

static void fork_spares(struct pool *pool) {
    if (!pool->ready || pool->given_up || timer_running(&pool->retry))
        return;
    for (size_t count = count_cells(pool, false); count < (size_t)pool->options.spares; count++) {
        struct cell *cell;
        struct error err;
        struct cell_hooks hooks = {on_cell_event, pool};
        int result = cell_fork(pool->loop, pool->zygote, pool->options.own_scratch->path, hooks, &cell, &err);
        if (result == -ENOENT && restore_scratch(pool))
            result = cell_fork(pool->loop, pool->zygote, pool->options.own_scratch->path, hooks, &cell, &err);
        if (result < 0) {
            if (result != -EAGAIN) /* the zygote has a backlog, and each of its cells brings us back here */
                note_failure(pool, err.text);
            return;
        }
        cell->is_tuned = pool_tuning(pool).len > 0;
        link_cell(pool, cell);
        timer_start(&pool->timeout, pool->loop, FORK_TIMEOUT_MS, on_zygote_timeout, pool);
    }
}

/* The warmest, and of those the latest, whose pages are likeliest to be in the processor's cache. */
static struct cell *best_spare(const struct pool *pool) {
    struct cell *best = NULL;
    for (struct cell *cell = pool->cells; cell; cell = cell->next)
        if (cell->state >= CELL_COLD && cell->state <= CELL_WARM_SPARE &&
            (!best || cell->state > best->state))
            best = cell;
    return best;
}

static struct pool_request *first_servable(const struct pool *pool) {
    struct pool_request *request = pool->waiting;
    while (request && !(request->granted_zygote ? pool->ready : best_spare(pool) != NULL))
        request = request->next;
    return request;
}

static void serve(struct pool *pool) {
    for (struct pool_request *request; (request = first_servable(pool));) {
        pool_withdraw(request);
        if (request->granted_zygote) {
            restore_scratch(pool);
            request->granted_zygote(request->context, pool->zygote, pool->options.own_scratch->path);
        } else {
            struct cell *cell = best_spare(pool);
            unlink_cell(pool, cell);
            request->granted(request->context, cell);
        }
    }
    if (pool->warm || !best_spare(pool))
        fork_spares(pool);
    for (struct cell *cell = pool->cells; cell && pool->warm; cell = cell->next)
        cell_warm(cell, cell->is_tuned ? buf_span(&pool->touched_pages) : (struct span){0});
    turn_away_requests(pool);
}

struct pool *pool_new(struct loop *loop, const struct pool_options *options) {
    struct pool *pool = xcalloc(1, sizeof *pool);
    pool->loop = loop;
    pool->options = *options;
    buf_add_span(&pool->configuration, options->configuration);
    return pool;
}

void pool_start(struct pool *pool) {
    if (pool->zygote || pool->given_up || timer_running(&pool->retry))
        return;
    struct error err;
    struct zygote_hooks hooks = {on_zygote_ready, on_zygote_tuned, on_zygote_lost, pool};
    if (zygote_start(pool->loop, buf_span(&pool->configuration), &hooks, &pool->zygote, &err) < 0)
        note_failure(pool, err.text);
    else
        timer_start(&pool->timeout, pool->loop, START_TIMEOUT_MS, on_zygote_timeout, pool);
}

void pool_retire(struct pool *pool) {
    if (pool->waiting)
        return;
    stop_zygote(pool);
    timer_stop(&pool->retry);
    discard_cells(pool, false);
}

void pool_free(struct pool *pool) {
    if (!pool)
        return;
    while (pool->waiting)
        pool_withdraw(pool->waiting);
    pool_retire(pool);
    buf_free(&pool->configuration);
    buf_free(&pool->description);
    free(pool);
}

bool pool_is_ready(const struct pool *pool) {
    return pool->ready && !pool->given_up && !pool_failure(pool);
}

const char *pool_failure(const struct pool *pool) {
    return pool->failures >= LASTING_FAILURES ? pool->failure.text : NULL;
}

struct span pool_description(const struct pool *pool) {
    bool borrowed = pool->description.len == 0 && pool->options.fallback;
    return buf_span(borrowed ? &pool->options.fallback->description : &pool->description);
}

struct span pool_tuning(const struct pool *pool) {
    return pool->zygote ? zygote_tuning(pool->zygote) : (struct span){0};
}

struct span pool_versions(const struct pool *pool) {
    return wire_get(wire_read(pool_description(pool)), "versions").raw;
}

void pool_request(struct pool *pool, struct pool_request *request) {

    struct pool_request **link = &pool->waiting;
    while (*link)
        link = &(*link)->next;
    *link = request;
    request->next = NULL;
    request->pool = pool;
    pool->warm = false;
    pool_start(pool);
    serve(pool);
}

void pool_withdraw(struct pool_request *request) {
    if (!request->pool)
        return;
    struct pool_request **link = &request->pool->waiting;
    while (*link != request)
        link = &(*link)->next;
    *link = request->next;
    request->pool = NULL;
}

void pool_replenish(struct pool *pool, bool warm) {
    pool->warm = warm;
    fork_spares(pool);
    serve(pool);
}
