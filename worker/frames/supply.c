#include "worker/frames/supply.h"

#include "base/io.h"
#include "base/log.h"
#include "base/task.h"
#include "queue/frames.h"
#include "schemas/limits.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RIVAL_POLL_MS = 4, /* flock cannot wake an event loop */
    OUTAGE_RETRY_MS = 250,
    RENEWAL_MS = CACHE_CLAIM_LIFE_S * 1000 / 5,
};

struct supply {
    struct supplier *supplier;
    struct hash key;
    struct supply_hooks hooks;
    struct timer timer;
    struct timer renewal;
    int claim;
    int source; /* what the caller made */
    bool on_thread;
    atomic_bool cancelled;

    /* The thread's. */
    struct conn *conn;
    struct frame_info info;
    int target;
    int result;
    struct error err;
};

static void supply_free(struct supply *supply) {
    timer_stop(&supply->timer);
    timer_stop(&supply->renewal);
    if (supply->claim >= 0)
        cache_unclaim(supply->supplier->cache, &supply->key, supply->claim);
    close_fd(&supply->source);
    free(supply);
}

static bool is_workers_fault(int result) {
    return result == -EMFILE || result == -ENFILE || result == -EACCES || result == -EROFS;
}

static void finish(struct supply *supply, int fd) {
    struct supply_hooks hooks = supply->hooks;
    struct error err = supply->err;
    supply_free(supply);
    hooks.done(hooks.context, is_workers_fault(fd) ? SUPPLY_WORKERS_FAULT : fd, err.text);
}

static int take_part(void *context, struct span part, struct error *err) {
    struct supply *supply = context;
    if (supply->cancelled)
        return fail(err, ECANCELED, "the frame is no longer wanted");
    int result = write_all(supply->target, part);
    errno = -result;
    return result < 0 ? fail_errno(err, "cannot write to the frame cache") : 0;
}

static int write_fetched(void *context, int fd, struct error *err) {
    struct supply *supply = context;
    supply->target = fd;
    return frames_fetch(supply->conn, &supply->info, take_part, supply, err);
}

static void fetch(void *context) {
    struct supply *supply = context;
    const struct supplier *supplier = supply->supplier;
    supply->conn = conn_new(supplier->endpoint, supplier->queue);
    supply->result = frames_stat(supply->conn, supply->key.text, NULL, &supply->info, &supply->err);
    if (supply->result >= 0) {
        supply->result =
            cache_fill(supplier->cache, &supply->key, supply->info.size, write_fetched, supply, &supply->err);
        if (supply->result >= 0)
            log_event(LOG_INFO, "frame.fetched", "%s, %.1f MB", supply->key.text,
                      (double)supply->info.size / BYTES_PER_MB);
        frame_info_free(&supply->info);
    }
    conn_free(supply->conn);
}

static int write_copied(void *context, int fd, struct error *err) {
    struct supply *supply = context;
    ssize_t copied;
    for (off_t offset = 0; (copied = sendfile(fd, supply->source, &offset, 1 << 30)) > 0;)
        ;
    return copied < 0 ? fail_errno(err, "cannot write to the frame cache") : 0;
}

static void copy(void *context) {
    struct supply *supply = context;
    struct stat info = {0};
    fstat(supply->source, &info);
    supply->result = cache_fill(supply->supplier->cache, &supply->key, (uint64_t)info.st_size, write_copied,
                                supply, &supply->err);
    close_fd(&supply->source); /* freeing a large one takes a while */
}

static void attempt(void *context);

static void on_filled(void *context) {
    struct supply *supply = context;
    supply->on_thread = false;
    supply->supplier->threads--;
    if (supply->cancelled) {
        close_fd(&supply->result);
        supply_free(supply);
    } else if (supply->result == -ENOTCONN) {
        timer_start(&supply->timer, supply->supplier->loop, OUTAGE_RETRY_MS, attempt, supply);
    } else {
        finish(supply, supply->result);
    }
}

static void fill_on_thread(struct supply *supply, void (*work)(void *context)) {
    supply->on_thread = true;
    supply->supplier->threads++;
    task_start(supply->supplier->loop, work, on_filled, supply);
}

static void renew_claim(void *context) {
    struct supply *supply = context;
    cache_renew_claim(supply->claim);
    timer_start(&supply->renewal, supply->supplier->loop, RENEWAL_MS, renew_claim, supply);
}

static void attempt(void *context) {
    struct supply *supply = context;
    struct cache *cache = supply->supplier->cache;
    if (supply->claim < 0)
        supply->claim = cache_claim(cache, &supply->key, &supply->err);
    if (supply->claim >= 0)
        renew_claim(supply);
    /* Looking after the claim, not before it, catches a rival that finished in between. */
    int fd = cache_open(cache, &supply->key);
    if (fd >= 0)
        finish(supply, fd);
    else if (supply->claim == -EWOULDBLOCK)
        timer_start(&supply->timer, supply->supplier->loop, RIVAL_POLL_MS, attempt, supply);
    else if (supply->claim < 0)
        finish(supply, supply->claim);
    else if (supply->hooks.make)
        supply->hooks.make(supply->hooks.context);
    else
        fill_on_thread(supply, fetch);
}

struct supply *supply_start(struct supplier *supplier, const struct hash *key,
                            const struct supply_hooks *hooks) {
    struct supply *supply = xmalloc(sizeof *supply);
    *supply = (struct supply){.supplier = supplier, .key = *key, .hooks = *hooks, .claim = -1, .source = -1};
    timer_start(&supply->timer, supplier->loop, 0, attempt, supply);
    return supply;
}

void supply_provide(struct supply *supply, int fd) {
    supply->source = fd;
    fill_on_thread(supply, copy);
}

void supply_cancel(struct supply *supply) {
    if (supply && supply->on_thread)
        supply->cancelled = true;
    else if (supply)
        supply_free(supply);
}
