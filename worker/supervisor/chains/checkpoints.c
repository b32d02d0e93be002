#include "worker/supervisor/chains/checkpoints.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/task.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    IDLE_LIFE_S = 3600,
    INSPECT_EVERY_MS = 1000,
    WEIGH_AFTER_MS = 250,
    WEIGHING_PAUSE_FACTOR = 20, /* so that weighing takes at most a twentieth of a core */
    /* For each mapping, a fork copies a record of every ancestor that is still alive. With few mappings, as
     * on huge pages, the most ancestors add about half to the cost of an empty step. With many, so do the
     * fewest. */
    MOST_ANCESTORS = 24,
    FEWEST_ANCESTORS = 6,
    MANY_MAPPINGS = 400,
    QUICK_REPLAY_MS = 250,
    SPARED_ANCESTORS = 2, /* the nearest, to which a search is likeliest to go back */
    LARGEST_SPARE_FOLDER = 16 << 20,
};

struct checkpoint {
    struct checkpoints *store;
    char *run;
    char *key;
    char *note;
    struct chain_cell *frozen;
    struct chain_cell *spare;
    int64_t whole_bytes; /* as in `struct chain_cell_memory` */
    int64_t bytes;       /* its share of the memory */
    int64_t life_ms;
    int64_t used_ms;
    bool wants_spare;
    int64_t branches; /* how many jobs have continued it */
    struct checkpoint *next;
};

/* A checkpoint's processes, and what a thread found that they hold. */
struct weight {
    pid_t frozen, spare;
    int64_t bytes;
};

struct checkpoints {
    struct loop *loop;
    struct checkpoints_options options;
    struct checkpoints_stats stats;
    struct checkpoint *all; /* the most recently used first */
    struct timer inspection;
    struct timer weighing;
    struct weight *weights; /* while a thread has them */
    size_t weight_count;
    bool must_weigh_again;
    int64_t weighing_began_ms;
    int64_t next_weighing_ms;
};

static void weigh_soon(struct checkpoints *store);

static pid_t pid_of(const struct chain_cell *chain) {
    return chain && chain->member.cell ? chain->member.cell->child.pid : 0;
}

static int64_t folder_bytes(const struct checkpoint *checkpoint) {
    return checkpoint->frozen->saved ? (int64_t)checkpoint->frozen->saved->size.bytes : 0;
}

static void unlink_checkpoint(struct checkpoints *store, const struct checkpoint *checkpoint) {
    struct checkpoint **link = &store->all;
    while (*link != checkpoint)
        link = &(*link)->next;
    *link = checkpoint->next;
}

static void link_as_latest(struct checkpoint *checkpoint) {
    checkpoint->used_ms = now_ms();
    checkpoint->next = checkpoint->store->all;
    checkpoint->store->all = checkpoint;
}

static void drop_spare(struct checkpoint *checkpoint) {
    chain_cell_discard(checkpoint->spare);
    checkpoint->spare = NULL;
}

static void checkpoint_free(struct checkpoints *store, struct checkpoint *checkpoint) {
    unlink_checkpoint(store, checkpoint);
    drop_spare(checkpoint);
    chain_cell_discard(checkpoint->frozen);
    free(checkpoint->run);
    free(checkpoint->key);
    free(checkpoint->note);
    free(checkpoint);
}

static void evict(struct checkpoints *store, struct checkpoint *checkpoint, const char *why) {
    struct log_field fields[] = {{"run", checkpoint->run}, {"key", checkpoint->key}, {"reason", why}};
    log_fields(LOG_DEBUG, "checkpoint.evicted", fields, COUNT_OF(fields));
    store->stats.evictions++;
    store->options.evicted(store->options.context, checkpoint->key);
    checkpoint_free(store, checkpoint);
    weigh_soon(store);
}

void checkpoint_evict(struct checkpoint *checkpoint, const char *why) {
    evict(checkpoint->store, checkpoint, why);
}

void checkpoints_evict_all(struct checkpoints *store, const char *why) {
    while (store->all)
        evict(store, store->all, why);
}

struct checkpoints_stats *checkpoints_stats(struct checkpoints *store) {
    store->stats.held = store->stats.bytes = 0;
    for (const struct checkpoint *checkpoint = store->all; checkpoint; checkpoint = checkpoint->next) {
        store->stats.held++;
        store->stats.bytes += checkpoint->bytes + folder_bytes(checkpoint);
    }
    return &store->stats;
}

/* The latest always stays. It fits alone, or it would not have been held. */
static void keep_under_caps(struct checkpoints *store) {
    for (const struct checkpoints_stats *stats; (stats = checkpoints_stats(store))->held > 1;) {
        if (stats->held <= stats->count_cap && stats->bytes <= stats->memory_cap)
            return;
        struct checkpoint *oldest = store->all;
        while (oldest->next)
            oldest = oldest->next;
        evict(store, oldest, stats->held > stats->count_cap ? "there are too many" : "memory is short");
    }
}

static void read_weights(void *context) {
    struct checkpoints *store = context;
    for (struct weight *weight = store->weights; weight < store->weights + store->weight_count; weight++) {
        weight->bytes = usage_share_bytes(weight->frozen);
        if (weight->bytes >= 0 && weight->spare)
            weight->bytes += MAX(usage_share_bytes(weight->spare), 0);
    }
}

static void on_weighed(void *context) {
    struct checkpoints *store = context;
    for (struct checkpoint *checkpoint = store->all; checkpoint; checkpoint = checkpoint->next)
        for (const struct weight *weight = store->weights; weight < store->weights + store->weight_count;
             weight++)
            if (weight->frozen == pid_of(checkpoint->frozen))
                /* A share includes part of the zygote's memory, which would be there anyway. */
                checkpoint->bytes =
                    weight->bytes < 0 ? checkpoint->whole_bytes : MIN(weight->bytes, checkpoint->whole_bytes);
    free_pointer(&store->weights);
    store->next_weighing_ms = now_ms() + (now_ms() - store->weighing_began_ms) * WEIGHING_PAUSE_FACTOR;
    keep_under_caps(store);
    if (store->must_weigh_again)
        weigh_soon(store);
}

/* Checkpoints of one family share most of their pages, and how they share them changes whenever one of the
 * family comes or goes. So each starts with an estimate, which this corrects. The kernel has to walk the
 * pages, so it is asked on a thread. */
static void weigh(void *context) {
    struct checkpoints *store = context;
    store->weight_count = (size_t)checkpoints_stats(store)->held;
    if (store->weight_count == 0)
        return;
    struct weight *weight = store->weights = xcalloc(store->weight_count, sizeof *weight);
    int others = chain_cells_count();
    for (const struct checkpoint *checkpoint = store->all; checkpoint; checkpoint = checkpoint->next) {
        *weight++ = (struct weight){pid_of(checkpoint->frozen), pid_of(checkpoint->spare)};
        others -= checkpoint->spare ? 2 : 1;
    }
    /* A running step takes a share of its checkpoint's pages, which goes back when it ends. */
    store->must_weigh_again = others > 0;
    store->weighing_began_ms = now_ms();
    task_start(store->loop, read_weights, on_weighed, store);
}

static void weigh_soon(struct checkpoints *store) {
    store->must_weigh_again = true;
    if (store->all && !store->weights && !timer_running(&store->weighing))
        timer_start(&store->weighing, store->loop, MAX(WEIGH_AFTER_MS, store->next_weighing_ms - now_ms()),
                    weigh, store);
}

static void inspect(void *context) {
    struct checkpoints *store = context;
    for (struct checkpoint *checkpoint = store->all, *next; checkpoint; checkpoint = next) {
        next = checkpoint->next;
        if (now_ms() - checkpoint->used_ms > checkpoint->life_ms)
            evict(store, checkpoint, "no job has continued it for a long time");
        else if (!chain_cell_is_sound(checkpoint->frozen) ||
                 (checkpoint->spare && !chain_cell_is_sound(checkpoint->spare)))
            evict(store, checkpoint, "it did not stay frozen");
    }
    if (store->all)
        timer_start(&store->inspection, store->loop, INSPECT_EVERY_MS, inspect, store);
}

static void on_frozen_lost(void *context, struct chain_cell *chain) {
    checkpoint_evict(context, chain->why_lost.text);
}

static void on_spare_changed(void *context, struct chain_cell *chain) {
    if (chain->state == CHAIN_LOST)
        drop_spare(context);
}

/* One that several jobs have continued is likely to be continued again, and the more so the later its last
 * use. Otherwise it is the one that takes longer to rebuild from the one before it. */
static bool is_worth_more(const struct checkpoint *a, const struct checkpoint *b) {
    if ((a->branches > 1) != (b->branches > 1))
        return a->branches > 1;
    if (a->branches > 1)
        return a->used_ms > b->used_ms;
    return a->frozen->replay_ms > b->frozen->replay_ms;
}

/* Evicts the ancestor that is worth least, where there are too many. */
static void thin_ancestors(const struct checkpoint *checkpoint) {
    struct checkpoint *least = NULL;
    int count = 0;
    for (struct chain_cell *chain = checkpoint->frozen; (chain = chain_cell_parent(chain));)
        if (!chain->discarded && ++count > SPARED_ANCESTORS &&
            (!least || is_worth_more(least, chain->hooks.context)))
            least = chain->hooks.context;
    if (count > MOST_ANCESTORS || (count > FEWEST_ANCESTORS && least->frozen->replay_ms < QUICK_REPLAY_MS &&
                                   usage_count_mappings(pid_of(checkpoint->frozen)) > MANY_MAPPINGS))
        checkpoint_evict(least, "its chain has many later checkpoints");
}

static struct checkpoint *look_up(const struct checkpoints *store, const char *run, const char *key) {
    struct checkpoint *checkpoint = store->all;
    while (checkpoint && (strcmp(checkpoint->key, key) != 0 || strcmp(checkpoint->run, run) != 0))
        checkpoint = checkpoint->next;
    return checkpoint;
}

struct checkpoint *checkpoints_find(struct checkpoints *store, const char *run, const char *key) {
    struct checkpoint *checkpoint = look_up(store, run, key);
    if (!checkpoint || chain_cell_is_sound(checkpoint->frozen))
        return checkpoint;
    evict(store, checkpoint, "it did not stay frozen");
    return NULL;
}

int checkpoints_hold(struct checkpoints *store, const struct checkpoint_label *label,
                     struct chain_cell *chain) {
    if (chain->state != CHAIN_READY || store->options.count_cap == 0)
        return -ESRCH;
    struct chain_cell_memory memory = chain_cell_memory(chain);
    int result = chain_cell_freeze(chain, label->policy, store->options.memory_cap - memory.whole);
    if (result < 0)
        return result;
    struct checkpoint *earlier = look_up(store, label->job->run, label->key);
    if (earlier) /* Two slots have rebuilt it. */
        checkpoint_free(store, earlier);

    struct checkpoint *checkpoint = xmalloc(sizeof *checkpoint);
    *checkpoint = (struct checkpoint){
        .store = store,
        .run = xstrdup(label->job->run),
        .key = xstrdup(label->key),
        .note = label->note ? xstrdup(label->note) : NULL,
        .frozen = chain,
        .whole_bytes = memory.whole,
        .bytes = chain_cell_parent(chain) ? memory.own : memory.whole,
        .life_ms = MIN(label->job->ttl_s, IDLE_LIFE_S) * 1000,
        .wants_spare = true,
    };
    chain->hooks = (struct chain_cell_hooks){on_frozen_lost, checkpoint};
    link_as_latest(checkpoint);
    thin_ancestors(checkpoint);
    keep_under_caps(store);
    weigh_soon(store);
    if (!timer_running(&store->inspection))
        timer_start(&store->inspection, store->loop, INSPECT_EVERY_MS, inspect, store);
    return 0;
}

struct chain_cell *checkpoint_branch(struct checkpoint *checkpoint, struct chain_cell_hooks hooks) {
    unlink_checkpoint(checkpoint->store, checkpoint);
    link_as_latest(checkpoint);
    /* In a plain chain each checkpoint is continued once, and a second spare would be wasted. */
    checkpoint->wants_spare = ++checkpoint->branches > 1;
    weigh_soon(checkpoint->store);
    if (checkpoint->spare && !chain_cell_is_sound(checkpoint->spare))
        drop_spare(checkpoint);
    struct chain_cell *chain =
        checkpoint->spare ? checkpoint->spare : chain_cell_fork(checkpoint->frozen, hooks);
    checkpoint->spare = NULL;
    chain->hooks = hooks;
    return chain;
}

const char *checkpoint_note(const struct checkpoint *checkpoint) {
    return checkpoint->note;
}

void checkpoints_replenish(struct checkpoints *store) {
    int spares = 0;
    for (struct checkpoint *checkpoint = store->all; checkpoint; checkpoint = checkpoint->next) {
        if (checkpoint->wants_spare && spares < store->options.spares &&
            folder_bytes(checkpoint) <= LARGEST_SPARE_FOLDER)
            checkpoint->spare =
                chain_cell_fork(checkpoint->frozen, (struct chain_cell_hooks){on_spare_changed, checkpoint});
        checkpoint->wants_spare = false;
        if (checkpoint->spare && ++spares > store->options.spares)
            drop_spare(checkpoint);
    }
}

struct checkpoints *checkpoints_new(struct loop *loop, const struct checkpoints_options *options) {
    struct checkpoints *store = xmalloc(sizeof *store);
    *store = (struct checkpoints){
        .loop = loop,
        .options = *options,
        .stats = {.count_cap = options->count_cap, .memory_cap = options->memory_cap},
    };
    return store;
}

void checkpoints_free(struct checkpoints *store) {
    if (!store)
        return;
    while (store->all)
        checkpoint_free(store, store->all);
    timer_stop(&store->inspection);
    timer_stop(&store->weighing);
    while (store->weights)
        loop_turn(store->loop);
    chain_cells_await_end(store->loop);
    free(store);
}
