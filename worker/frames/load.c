#include "worker/frames/load.h"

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
    LOCK_POLL_MS = 4, /* flock cannot wake an event loop */
    OUTAGE_RETRY_MS = 250,
    RENEWAL_MS = CACHE_FILL_LOCK_LIFE_S * 1000 / 5,
};

struct frame_load {
    struct frame_loader *loader;
    struct hash key;
    struct frame_load_hooks hooks;
    struct timer timer;
    struct timer renewal;
    int fill_lock;
    int source; /* what the caller made */
    bool on_thread;
    atomic_bool cancelled;

    /* While `on_thread`, only the thread uses these. */
    struct conn *conn;
    struct frame_info info;
    uint64_t size;
    int target;
    struct gathering gathering;
    int gathered[2]; /* its target, and the version that it opened */
    int result;
    struct error err;
};

static void close_gathered(struct frame_load *load) {
    close_fd(&load->gathered[0]);
    close_fd(&load->gathered[1]);
}

static void frame_load_free(struct frame_load *load) {
    close_gathered(load);
    timer_stop(&load->timer);
    timer_stop(&load->renewal);
    if (load->fill_lock >= 0)
        cache_unlock_fill(load->loader->cache, &load->key, load->fill_lock);
    close_fd(&load->source);
    free(load);
}

static bool is_workers_fault(int result) {
    return result == -EMFILE || result == -ENFILE || result == -EACCES || result == -EROFS ||
           result == -ENOMEM || result == -EDQUOT;
}

static void finish(struct frame_load *load, int fd) {
    struct frame_load_hooks hooks = load->hooks;
    struct load_failure failure = {load->err, load->size};
    frame_load_free(load);
    hooks.done(hooks.context, is_workers_fault(fd) ? LOAD_WORKERS_FAULT : fd, &failure);
}

static int take_part(void *context, struct span part, struct error *err) {
    struct frame_load *load = context;
    if (load->cancelled)
        return fail(err, ECANCELED, "the frame is no longer wanted");
    int result = write_all(load->target, part);
    errno = -result;
    return result < 0 ? fail_errno(err, "cannot write to the frame cache") : 0;
}

static int write_fetched(void *context, int fd, struct error *err) {
    struct frame_load *load = context;
    load->target = fd;
    return frames_fetch(load->conn, &load->info, take_part, load, err);
}

static void fetch(void *context) {
    struct frame_load *load = context;
    const struct frame_loader *loader = load->loader;
    load->conn = conn_new(loader->endpoint, loader->queue);
    load->result = frames_stat(load->conn, load->key.text, NULL, &load->info, &load->err);
    if (load->result >= 0) {
        load->size = load->info.size;
        load->result =
            cache_fill(loader->cache, &load->key, load->info.size, write_fetched, load, &load->err);
        if (load->result >= 0)
            log_event(LOG_INFO, "frame.fetched", "%s, %.1f MB", load->key.text,
                      (double)load->info.size / BYTES_PER_MB);
        frame_info_free(&load->info);
    }
    conn_free(load->conn);
}

static bool open_version(void *context, const struct hash *id) {
    struct frame_load *load = context;
    load->gathered[1] = load->gathering.open_version(load->loader->cache, id);
    return load->gathered[1] >= 0;
}

static void gather(void *context) {
    struct frame_load *load = context;
    load->conn = conn_new(load->loader->endpoint, load->loader->queue);
    load->target = load->gathered[0];
    load->result = frames_stat(load->conn, load->gathering.id.text, NULL, &load->info, &load->err);
    if (load->result >= 0) {
        load->size = load->info.total_size;
        load->result = frames_fetch_all(load->conn, &load->info, take_part, open_version, load, &load->err);
        frame_info_free(&load->info);
    }
    if (load->result >= 0)
        log_event(LOG_INFO, "frame.fetched", "%s, %.1f MB to join", load->gathering.id.text,
                  (double)lseek(load->target, 0, SEEK_CUR) / BYTES_PER_MB);
    conn_free(load->conn);
}

static int write_copied(void *context, int fd, struct error *err) {
    struct frame_load *load = context;
    ssize_t copied;
    for (off_t offset = 0; (copied = sendfile(fd, load->source, &offset, 1 << 30)) > 0;)
        ;
    return copied < 0 ? fail_errno(err, "cannot write to the frame cache") : 0;
}

static void copy(void *context) {
    struct frame_load *load = context;
    close_gathered(load);
    struct stat info = {0};
    fstat(load->source, &info);
    load->size = (uint64_t)info.st_size;
    load->result = cache_fill(load->loader->cache, &load->key, load->size, write_copied, load, &load->err);
    close_fd(&load->source); /* freeing a large one takes a while */
}

static void attempt(void *context);

/* A connection fails in the same way whether Redis is away or the worker cannot open a socket. */
static bool lacks_descriptors(struct frame_load *load) {
    CLEANUP(close_fd) int spare = dup(load->fill_lock);
    return spare < 0 && fail_errno(&load->err, "the worker has run out of file descriptors") < 0;
}

static void on_filled(void *context) {
    struct frame_load *load = context;
    load->on_thread = false;
    load->loader->threads--;
    if (load->cancelled) {
        close_fd(&load->result);
        frame_load_free(load);
    } else if (load->result == -ENOTCONN && lacks_descriptors(load)) {
        finish(load, LOAD_WORKERS_FAULT);
    } else if (load->result == -ENOTCONN) {
        timer_start(&load->timer, load->loader->loop, OUTAGE_RETRY_MS, attempt, load);
    } else {
        finish(load, load->result);
    }
}

static void on_gathered(void *context) {
    struct frame_load *load = context;
    if (load->result >= 0 && !load->cancelled) {
        load->on_thread = false;
        load->loader->threads--;
        load->gathering.done(load->hooks.context, load->gathered, load->gathered[1] >= 0 ? 2 : 1);
        return;
    }
    close_gathered(load);
    load->result = load->cancelled ? -ECANCELED : load->result;
    on_filled(load);
}

static void start_thread(struct frame_load *load, void (*work)(void *context), void (*done)(void *context)) {
    load->on_thread = true;
    load->loader->threads++;
    task_start(load->loader->loop, work, done, load);
}

static void renew_fill_lock(void *context) {
    struct frame_load *load = context;
    cache_renew_fill_lock(load->fill_lock);
    timer_start(&load->renewal, load->loader->loop, RENEWAL_MS, renew_fill_lock, load);
}

static void attempt(void *context) {
    struct frame_load *load = context;
    struct cache *cache = load->loader->cache;
    if (load->fill_lock < 0)
        load->fill_lock = cache_lock_fill(cache, &load->key, &load->err);
    if (load->fill_lock >= 0)
        renew_fill_lock(load);
    /* Looking again once the lock is taken finds an entry that another job filled in between. */
    int fd = cache_open(cache, &load->key);
    if (fd >= 0)
        finish(load, fd);
    else if (load->fill_lock == -EWOULDBLOCK)
        timer_start(&load->timer, load->loader->loop, LOCK_POLL_MS, attempt, load);
    else if (load->fill_lock < 0)
        finish(load, load->fill_lock);
    else if (load->hooks.make)
        load->hooks.make(load->hooks.context);
    else
        start_thread(load, fetch, on_filled);
}

struct frame_load *frame_load_start(struct frame_loader *loader, const struct hash *key,
                                    const struct frame_load_hooks *hooks) {
    struct frame_load *load = xmalloc(sizeof *load);
    *load = (struct frame_load){
        .loader = loader, .key = *key, .hooks = *hooks, .fill_lock = -1, .source = -1, .gathered = {-1, -1}};
    timer_start(&load->timer, loader->loop, 0, attempt, load);
    return load;
}

void frame_load_gather(struct frame_load *load, const struct gathering *gathering) {
    load->gathering = *gathering;
    load->gathered[0] = gathering->target;
    start_thread(load, gather, on_gathered);
}

void frame_load_provide(struct frame_load *load, int fd) {
    load->source = fd;
    start_thread(load, copy, on_filled);
}

void frame_load_cancel(struct frame_load *load) {
    if (load && load->on_thread)
        load->cancelled = true;
    else if (load)
        frame_load_free(load);
}
