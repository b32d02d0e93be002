#include "worker/supervisor/process/pools.h"

#include "base/io.h"
#include "worker/supervisor/process/library_pools.h"

#include <stdlib.h>

enum {
    FULL_POOL_IDLE_MS = 30 * 60 * 1000,
};

struct environment {
    const struct policy *policy; /* the first that has it */
    struct pool *lean;
    struct pool *full;
    struct timer retirement;
};

struct pools {
    struct loop *loop;
    struct pools_options options;
    struct folder shared_scratch;
    struct folder own_scratch;
    struct environment *environments;
    size_t count;
    struct timer start;
    struct library_pools libraries;
};

static struct environment *find_environment(const struct pools *pools, const struct policy *policy) {
    for (size_t i = 0; i < pools->count; i++)
        if (pools->environments[i].policy == policy ||
            policy_same_environment(pools->environments[i].policy, policy))
            return &pools->environments[i];
    return NULL;
}

static void put_real_paths(struct buf *out, const char *const *paths, size_t count) {
    for (size_t i = 0; i < count; i++) {
        CLEANUP(free_pointer) char *absolute = paths[i] ? realpath(paths[i], NULL) : NULL;
        wire_put_str(out, absolute ? absolute : "");
    }
}

static void put_configuration(struct buf *out, const struct pools *pools, const struct policy *model,
                              bool full, struct span libraries) {
    const struct policy_set *policies = pools->options.policies;
    CLEANUP(buf_free) struct buf texts = {0};
    size_t count = 0;
    for (size_t i = 0; i < policies->count; i++)
        if (policy_same_environment(policies->items[i], model)) {
            wire_put_str(&texts, policies->items[i]->json);
            count++;
        }
    wire_put_map(out, 7);
    wire_put_str(out, "libraries");
    wire_put_packed(out, libraries);
    wire_put_str(out, "policies");
    wire_put_array(out, count);
    buf_add_span(out, buf_span(&texts));
    wire_put_str(out, "full");
    wire_put_bool(out, full);
    wire_put_str(out, "huge_pages");
    wire_put_bool(out, pools->options.huge_pages);
    wire_put_str(out, "tuning");
    wire_put_bool(out, !pools->options.no_tuning);
    wire_put_str(out, "landlock_abi");
    wire_put_int(out, pools->options.landlock_abi);
    wire_put_str(out, "private_paths");
    const struct pools_options *options = &pools->options;
    wire_put_array(out, 1 + COUNT_OF(options->private_paths) + COUNT_OF(options->secret_files.paths));
    wire_put_str(out, pools->own_scratch.path);
    put_real_paths(out, options->private_paths, COUNT_OF(options->private_paths));
    put_real_paths(out, options->secret_files.paths, COUNT_OF(options->secret_files.paths));
}

static struct pool *make_pool(struct pools *pools, const struct policy *policy, bool full,
                              struct span libraries, struct pool *fallback) {
    CLEANUP(buf_free) struct buf configuration = {0};
    put_configuration(&configuration, pools, policy, full, libraries);
    return pool_new(pools->loop, &(struct pool_options){
                                     .configuration = buf_span(&configuration),
                                     .shared_scratch = &pools->shared_scratch,
                                     .own_scratch = &pools->own_scratch,
                                     .spares = pools->options.spares,
                                     .fallback = fallback,
                                     .changed = fallback ? NULL : pools->options.changed,
                                     .context = pools->options.context,
                                 });
}

static struct pool *make_library_pool(void *context, struct pool *base, struct span libraries) {
    struct pools *pools = context;
    const struct environment *environment = pools->environments;
    while (environment->lean != base && environment->full != base)
        environment++;
    return make_pool(pools, environment->policy, base == environment->full, libraries, base);
}

static void start_lean_pools(void *context) {
    struct pools *pools = context;
    for (size_t i = 0; i < pools->count; i++)
        pool_start(pools->environments[i].lean);
}

static int join_scratch(struct pools *pools, struct error *err) {
    int result = folder_join(pools->options.scratch_parent, "paddock-scratch", &pools->shared_scratch, err);
    if (result < 0)
        return result;
    folder_sweep(&pools->shared_scratch);
    char name[9];
    random_hex(name, sizeof name);
    return folder_join(pools->shared_scratch.path, name, &pools->own_scratch, err);
}

int pools_new(struct loop *loop, const struct pools_options *options, struct pools **ret, struct error *err) {
    struct pools *pools = xmalloc(sizeof *pools);
    *pools = (struct pools){.loop = loop, .options = *options, .libraries = {loop, make_library_pool, pools}};
    int result = join_scratch(pools, err);
    if (result < 0) {
        folder_leave(&pools->shared_scratch);
        free(pools);
        return result;
    }
    pools->environments = xcalloc(options->policies->count, sizeof *pools->environments);
    for (size_t i = 0; i < options->policies->count; i++) {
        const struct policy *policy = options->policies->items[i];
        if (find_environment(pools, policy))
            continue;
        struct pool *lean = make_pool(pools, policy, false, (struct span){0}, NULL);
        pools->environments[pools->count++] =
            (struct environment){policy, lean, make_pool(pools, policy, true, (struct span){0}, lean)};
    }
    timer_start(&pools->start, loop, 0, start_lean_pools, pools); /* a failure calls the hook */
    *ret = pools;
    return 0;
}

void pools_free(struct pools *pools) {
    if (!pools)
        return;
    timer_stop(&pools->start);
    library_pools_free(&pools->libraries);
    for (size_t i = 0; i < pools->count; i++) {
        timer_stop(&pools->environments[i].retirement);
        pool_free(pools->environments[i].full);
        pool_free(pools->environments[i].lean);
    }
    children_finish();
    cells_await_removal(pools->loop);
    folder_leave(&pools->own_scratch);
    folder_sweep(&pools->shared_scratch);
    folder_leave(&pools->shared_scratch);
    free(pools->environments);
    free(pools);
}

bool pools_are_ready(const struct pools *pools) {
    for (size_t i = 0; i < pools->count; i++)
        if (!pool_is_ready(pools->environments[i].lean))
            return false;
    return true;
}

const char *pools_failure(const struct pools *pools) {
    const char *failure = NULL;
    for (size_t i = 0; i < pools->count && !failure; i++)
        failure = pool_failure(pools->environments[i].lean);
    return failure;
}

static void retire(void *pool) {
    pool_retire(pool);
}

struct pool *pools_choose(struct pools *pools, const struct policy *policy, struct span code) {
    struct environment *environment = find_environment(pools, policy);
    if (!code.data)
        return environment->lean;
    if (!policy_wants_full(policy, code))
        return library_pools_choose(&pools->libraries, environment->lean, policy, code);
    timer_start(&environment->retirement, pools->loop, FULL_POOL_IDLE_MS, retire, environment->full);
    /* Until the full zygote has started, there is no telling what it leaves out. */
    if (!pool_is_ready(environment->full))
        return environment->full;
    return library_pools_choose(&pools->libraries, environment->full, policy, code);
}

void pools_replenish(struct pools *pools, bool warm) {
    for (size_t i = 0; i < pools->count; i++) {
        pool_replenish(pools->environments[i].lean, warm);
        pool_replenish(pools->environments[i].full, warm);
    }
    library_pools_replenish(&pools->libraries, warm);
}
