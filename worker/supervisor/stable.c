#include "worker/supervisor/stable.h"

#include "base/io.h"
#include "base/log.h"
#include "worker/frames/folder.h"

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

struct stable {
    struct loop *loop;
    struct stable_options options;
    struct folder shared_scratch;
    struct folder own_scratch;
    struct environment *environments;
    size_t count;
    struct timer start;
};

static struct environment *find_environment(const struct stable *stable, const struct policy *policy) {
    for (size_t i = 0; i < stable->count; i++)
        if (stable->environments[i].policy == policy ||
            policy_same_environment(stable->environments[i].policy, policy))
            return &stable->environments[i];
    return NULL;
}

static void put_real_paths(struct buf *out, const char *const *paths, size_t count) {
    for (size_t i = 0; i < count; i++) {
        CLEANUP(free_pointer) char *absolute = paths[i] ? realpath(paths[i], NULL) : NULL;
        wire_put_str(out, absolute ? absolute : "");
    }
}

static void put_configuration(struct buf *out, const struct stable *stable, const struct policy *model,
                              bool full) {
    const struct policy_set *policies = stable->options.policies;
    CLEANUP(buf_free) struct buf texts = {0};
    size_t count = 0;
    for (size_t i = 0; i < policies->count; i++)
        if (policy_same_environment(policies->items[i], model)) {
            wire_put_str(&texts, policies->items[i]->json);
            count++;
        }
    wire_put_map(out, 5);
    wire_put_str(out, "policies");
    wire_put_array(out, count);
    buf_add_span(out, buf_span(&texts));
    wire_put_str(out, "full");
    wire_put_bool(out, full);
    wire_put_str(out, "huge_pages");
    wire_put_bool(out, stable->options.huge_pages);
    wire_put_str(out, "landlock_abi");
    wire_put_int(out, stable->options.landlock_abi);
    wire_put_str(out, "private_paths");
    const struct stable_options *options = &stable->options;
    wire_put_array(out, 1 + COUNT_OF(options->private_paths) + COUNT_OF(options->secret_files.paths));
    wire_put_str(out, stable->own_scratch.path);
    put_real_paths(out, options->private_paths, COUNT_OF(options->private_paths));
    put_real_paths(out, options->secret_files.paths, COUNT_OF(options->secret_files.paths));
}

static void on_full_changed(void *context, const char *fatal) {
    if (fatal)
        log_event(LOG_WARNING, "zygote.lean_only", "%s; each job will import those libraries itself", fatal);
}

static bool restore_scratch(void *owner) {
    const struct stable *stable = owner;
    folder_restore(&stable->shared_scratch);
    return folder_restore(&stable->own_scratch);
}

static struct pool *make_pool(struct stable *stable, const struct policy *policy, struct pool *lean) {
    CLEANUP(buf_free) struct buf configuration = {0};
    put_configuration(&configuration, stable, policy, lean);
    return pool_new(stable->loop, &(struct pool_options){
                                      .configuration = buf_span(&configuration),
                                      .scratch_root = stable->own_scratch.path,
                                      .restore_scratch = restore_scratch,
                                      .scratch_owner = stable,
                                      .spares = stable->options.spares,
                                      .fallback = lean,
                                      .changed = lean ? on_full_changed : stable->options.changed,
                                      .context = stable->options.context,
                                  });
}

static void start_lean_pools(void *context) {
    struct stable *stable = context;
    for (size_t i = 0; i < stable->count; i++)
        pool_start(stable->environments[i].lean);
}

static int join_scratch(struct stable *stable, struct error *err) {
    int result = folder_join(stable->options.scratch_parent, "paddock-scratch", &stable->shared_scratch, err);
    if (result < 0)
        return result;
    folder_sweep(&stable->shared_scratch);
    char name[9];
    random_hex(name, sizeof name);
    return folder_join(stable->shared_scratch.path, name, &stable->own_scratch, err);
}

int stable_new(struct loop *loop, const struct stable_options *options, struct stable **ret,
               struct error *err) {
    struct stable *stable = xmalloc(sizeof *stable);
    *stable = (struct stable){.loop = loop, .options = *options};
    int result = join_scratch(stable, err);
    if (result < 0) {
        folder_leave(&stable->shared_scratch);
        free(stable);
        return result;
    }
    stable->environments = xcalloc(options->policies->count, sizeof *stable->environments);
    for (size_t i = 0; i < options->policies->count; i++) {
        const struct policy *policy = options->policies->items[i];
        if (find_environment(stable, policy))
            continue;
        struct pool *lean = make_pool(stable, policy, NULL);
        stable->environments[stable->count++] =
            (struct environment){policy, lean, make_pool(stable, policy, lean)};
    }
    timer_start(&stable->start, loop, 0, start_lean_pools, stable); /* a failure calls the hook */
    *ret = stable;
    return 0;
}

void stable_free(struct stable *stable) {
    if (!stable)
        return;
    timer_stop(&stable->start);
    for (size_t i = 0; i < stable->count; i++) {
        timer_stop(&stable->environments[i].retirement);
        pool_free(stable->environments[i].full);
        pool_free(stable->environments[i].lean);
    }
    children_finish();
    cells_await_removal(stable->loop);
    folder_leave(&stable->own_scratch);
    folder_sweep(&stable->shared_scratch);
    folder_leave(&stable->shared_scratch);
    free(stable->environments);
    free(stable);
}

bool stable_is_ready(const struct stable *stable) {
    for (size_t i = 0; i < stable->count; i++)
        if (!pool_is_ready(stable->environments[i].lean))
            return false;
    return true;
}

static void retire(void *pool) {
    pool_retire(pool);
}

struct pool *stable_pool(struct stable *stable, const struct policy *policy, struct span code) {
    struct environment *environment = find_environment(stable, policy);
    if (!code.data || !policy_wants_full(policy, code))
        return environment->lean;
    timer_start(&environment->retirement, stable->loop, FULL_POOL_IDLE_MS, retire, environment->full);
    return environment->full;
}

void stable_replenish(struct stable *stable, bool warm) {
    for (size_t i = 0; i < stable->count; i++) {
        pool_replenish(stable->environments[i].lean, warm);
        pool_replenish(stable->environments[i].full, warm);
    }
}
