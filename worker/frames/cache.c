#include "worker/frames/cache.h"

#include "base/io.h"
#include "base/log.h"
#include "schemas/limits.h"
#include "worker/frames/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <time.h>
#include <unistd.h>

enum {
    TALLY_VERSION = 1,
    ENTRIES_PER_LISTING = 8, /* A tier is listed again after one new entry for each this many that it has. */
    ROOM_POLL_MS = 10,
    ROOM_TIMEOUT_MS = 200,
};

enum tier {
    IN_MEMORY,
    SPILLED,
    TIER_COUNT,
};

struct cache {
    struct folder tiers[TIER_COUNT]; /* the first may be missing */
    uint64_t cap;
    atomic_uint_fast64_t hits, fills, evictions, listed;
};

/* An entry is named by its key's digits, and its fill lock is ".DIGITS". While it is filled its name has a
 * random ending; what a killed worker leaves of that is evicted like any other file. */
struct file_name {
    char text[80];
};

static struct file_name file_name(const char *before, const struct hash *key, const char *after) {
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", before, key->text + strlen(HASH_PREFIX), after);
    return name;
}

int cache_new(const struct cache_options *options, struct cache **ret, struct error *err) {
    struct cache *cache = xcalloc(1, sizeof *cache);
    cache->cap = options->cap;
    int result = folder_join(options->spill_parent, "paddock-spill", &cache->tiers[SPILLED], err);
    if (result < 0) {
        free(cache);
        return result;
    }
    if (folder_join(options->memory_parent, "paddock-frames", &cache->tiers[IN_MEMORY], err) < 0)
        log_event(LOG_WARNING, "cache.on_disk", "%s; frames are cached in %s instead", err->text,
                  cache->tiers[SPILLED].path);
    *ret = cache;
    return 0;
}

void cache_free(struct cache *cache) {
    for (int i = 0; cache && i < TIER_COUNT; i++)
        folder_leave(&cache->tiers[i]);
    free(cache);
}

/* Opens and locks a file, unless someone unlinked it between the two. */
static int open_locked(const struct folder *folder, const char *name, int flags, int lock) {
    int fd = openat(folder->fd, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct stat info;
    if (fd < 0 || flock(fd, lock) < 0 || fstat(fd, &info) < 0) {
        close_fd(&fd);
        return -errno;
    }
    if (info.st_nlink > 0)
        return fd;
    close(fd);
    return -EWOULDBLOCK;
}

static bool lacks_descriptors(int result) {
    return result == -EMFILE || result == -ENFILE;
}

static int cannot_write(const struct folder *tier, int result, struct error *err) {
    if (lacks_descriptors(result))
        return fail(err, -result,
                    "the worker has run out of file descriptors (%s); raise its limit of open files",
                    strerror(-result));
    return fail(err, -result, "cannot write in %s: %s", tier->path, strerror(-result));
}

int cache_open(struct cache *cache, const struct hash *key) {
    for (const struct folder *tier = cache->tiers; tier < cache->tiers + TIER_COUNT; tier++) {
        int fd =
            tier->path ? open_locked(tier, file_name("", key, "").text, O_RDONLY, LOCK_SH | LOCK_NB) : -1;
        if (fd < 0)
            continue;
        struct timespec now[2] = {{0, UTIME_OMIT}};
        clock_gettime(CLOCK_REALTIME, &now[1]); /* finer than the file system's own stamps */
        futimens(fd, now);
        cache->hits++;
        return fd;
    }
    return -ENOENT;
}

static const struct folder *first_tier(const struct cache *cache) {
    return &cache->tiers[cache->tiers[IN_MEMORY].path ? IN_MEMORY : SPILLED];
}

/* A frozen worker keeps its locks. If it wakes, the entry is filled twice, which does no harm. */
static void break_if_stale(const struct folder *tier, const char *fill_lock) {
    struct stat info;
    if (fstatat(tier->fd, fill_lock, &info, 0) == 0 && time(NULL) - info.st_mtime > CACHE_FILL_LOCK_LIFE_S)
        unlinkat(tier->fd, fill_lock, 0);
}

void cache_renew_fill_lock(int fill_lock) {
    futimens(fill_lock, NULL);
}

int cache_lock_fill(struct cache *cache, const struct hash *key, struct error *err) {
    for (int i = 0; i < TIER_COUNT; i++)
        folder_restore(&cache->tiers[i]);
    int fd =
        open_locked(first_tier(cache), file_name(".", key, "").text, O_RDONLY | O_CREAT, LOCK_EX | LOCK_NB);
    if (fd == -EWOULDBLOCK)
        break_if_stale(first_tier(cache), file_name(".", key, "").text);
    else if (fd < 0)
        return cannot_write(first_tier(cache), fd, err);
    return fd;
}

void cache_unlock_fill(struct cache *cache, const struct hash *key, int fill_lock) {
    unlinkat(first_tier(cache)->fd, file_name(".", key, "").text, 0);
    close(fill_lock);
}

struct entry {
    struct file_name name;
    uint64_t size;
    struct timespec used;
};

struct listing {
    struct buf entries;
    size_t count;
    uint64_t bytes;
};

static struct listing list_tier(const struct folder *tier) {
    struct listing listing = {0};
    DIR *names = tier->path ? opendir(tier->path) : NULL;
    if (!names)
        return listing;
    for (struct dirent *name; (name = readdir(names));) {
        struct stat info;
        struct entry entry = {0};
        size_t len = strlen(name->d_name);
        if (name->d_name[0] == '.' || len >= sizeof entry.name.text ||
            fstatat(tier->fd, name->d_name, &info, 0) < 0)
            continue;
        memcpy(entry.name.text, name->d_name, len);
        entry.size = (uint64_t)info.st_size;
        entry.used = info.st_mtim;
        buf_add(&listing.entries, &entry, sizeof entry);
        listing.count++;
        listing.bytes += entry.size;
    }
    closedir(names);
    return listing;
}

static int compare_use(const void *left, const void *right) {
    struct timespec a = ((const struct entry *)left)->used, b = ((const struct entry *)right)->used;
    return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec ? -1 : 1)
                                : (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static bool evict(struct cache *cache, const struct folder *tier, const char *name) {
    CLEANUP(close_fd) int fd = open_locked(tier, name, O_RDONLY, LOCK_EX | LOCK_NB);
    if (fd < 0 || unlinkat(tier->fd, name, 0) < 0)
        return false;
    cache->evictions++;
    log_event(LOG_DEBUG, "cache.evicted", "%s", name);
    return true;
}

static uint64_t free_space(const struct folder *tier) {
    return disk_space_at(tier->path).free;
}

/* The content of a tier's ".room" file, whose lock is also the turn to make room. It saves listing the tier
 * for every new entry. A writer that does not keep it, such as an older worker, leaves it too low, so it is
 * believed only for a number of entries in proportion to the last listing. */
struct tally {
    uint64_t version;
    uint64_t bytes;
    uint64_t entries_left; /* until the tier is listed again */
};

static int take_turn(const struct folder *tier, int lock) {
    return open_locked(tier, ".room", O_RDWR | O_CREAT, lock);
}

/* Lists the tier and evicts until `size` more bytes fit on its file system and under `cap`. Where it had to
 * evict, it goes on for a share of the entries, so that a full cache is not listed for every new one either.
 */
static struct tally evict_for(struct cache *cache, const struct folder *tier, uint64_t size, uint64_t cap) {
    struct listing listing = list_tier(tier);
    struct entry *entries = (void *)listing.entries.data;
    size_t share = listing.count / ENTRIES_PER_LISTING, extra = 0;
    cache->listed += listing.count;
    bool hopeless = size > free_space(tier) + listing.bytes;
    if (listing.count > 0)
        qsort(entries, listing.count, sizeof *entries, compare_use);
    for (size_t i = 0; i < listing.count && !hopeless; i++) {
        if (listing.bytes + size > cap || size > free_space(tier))
            extra = share;
        else if (extra-- == 0)
            break;
        if (evict(cache, tier, entries[i].name.text))
            listing.bytes -= entries[i].size;
    }
    buf_free(&listing.entries);
    return (struct tally){TALLY_VERSION, listing.bytes, share + 1};
}

/* Evicts until `size` more bytes fit, counts them in the tally, and says whether they do. The disk tier may
 * pass the cap, since the alternative is to fail a job. */
static bool make_room(struct cache *cache, enum tier which, int turn, uint64_t size) {
    const struct folder *tier = &cache->tiers[which];
    if (which == IN_MEMORY && size > cache->cap)
        return false;
    struct tally tally;
    if (pread(turn, &tally, sizeof tally, 0) != sizeof tally || tally.version != TALLY_VERSION ||
        tally.entries_left == 0 || tally.bytes + size > cache->cap || size > free_space(tier))
        tally = evict_for(cache, tier, size, cache->cap);
    bool fits = size <= free_space(tier) && (which == SPILLED || tally.bytes + size <= cache->cap);
    tally.bytes += fits ? size : 0;
    tally.entries_left--;
    if (pwrite(turn, &tally, sizeof tally, 0) != sizeof tally)
        log_event(LOG_DEBUG, "cache.untallied", "cannot write in %s: %s", tier->path, strerror(errno));
    return fits;
}

/* A new part file of its full size, so that other workers count it, and locked as in use. */
static int reserve(struct cache *cache, enum tier which, const char *part, uint64_t size) {
    const struct folder *tier = &cache->tiers[which];
    if (!tier->path)
        return -ENOSPC;
    CLEANUP(close_fd) int turn = take_turn(tier, LOCK_EX);
    if (lacks_descriptors(turn))
        return turn;
    if (turn < 0 || !make_room(cache, which, turn, size))
        return -ENOSPC;
    int fd = open_locked(tier, part, O_WRONLY | O_CREAT | O_EXCL, LOCK_SH);
    if (fd >= 0 && ftruncate(fd, (off_t)size) < 0)
        close_fd(&fd);
    return fd < 0 && !lacks_descriptors(fd) ? -ENOSPC : fd;
}

/* Evicts until the tier's file system has `size` bytes free, and says whether it has. It never waits for the
 * turn. */
static bool free_up(struct cache *cache, const struct folder *tier, uint64_t size) {
    if (!tier->path)
        return false;
    folder_restore(tier);
    if (size > free_space(tier)) {
        /* With no inodes left there may be no ".room" to lock. Eviction is safe without the turn. */
        CLEANUP(close_fd) int turn = take_turn(tier, LOCK_EX | LOCK_NB);
        if (turn != -EWOULDBLOCK)
            evict_for(cache, tier, size, UINT64_MAX);
    }
    return size <= free_space(tier);
}

void cache_free_disk(struct cache *cache, uint64_t size) {
    free_up(cache, &cache->tiers[SPILLED], size);
}

static int no_room(uint64_t size, struct error *err) {
    return fail(err, ENOSPC, "the worker has no room for %.1f MB, in shared memory or on disk",
                (double)size / BYTES_PER_MB);
}

int cache_check_room(struct cache *cache, uint64_t size, struct error *err) {
    if (access(first_tier(cache)->path, W_OK) < 0 && errno != ENOENT)
        return cannot_write(first_tier(cache), -errno, err);
    bool fits = free_up(cache, &cache->tiers[SPILLED], size) ||
                (size <= cache->cap && free_up(cache, &cache->tiers[IN_MEMORY], size));
    return fits ? 0 : no_room(size, err);
}

bool cache_should_fit(const struct cache *cache, uint64_t size) {
    const char *memory = cache->tiers[IN_MEMORY].path;
    return size <= disk_space_at(cache->tiers[SPILLED].path).total / 2 ||
           (memory && size <= cache->cap && size <= disk_space_at(memory).total / 2);
}

/* The cells of jobs that have just ended hold their frames a moment longer, which is no reason to spill. */
static int reserve_or_wait(struct cache *cache, enum tier which, const char *part, uint64_t size) {
    bool may_free_up = which == IN_MEMORY && cache->tiers[which].path && size <= cache->cap;
    for (int waited_ms = 0;; waited_ms += ROOM_POLL_MS) {
        int fd = reserve(cache, which, part, size);
        if (fd != -ENOSPC || !may_free_up || waited_ms >= ROOM_TIMEOUT_MS)
            return fd;
        usleep(ROOM_POLL_MS * 1000);
    }
}

static int fill_tier(struct cache *cache, enum tier which, const struct hash *key, uint64_t size,
                     cache_writer *write, void *context, struct error *err) {
    const struct folder *tier = &cache->tiers[which];
    char ending[10] = ".";
    random_hex(ending + 1, sizeof ending - 1);
    struct file_name part = file_name("", key, ending);
    CLEANUP(close_fd) int writable = reserve_or_wait(cache, which, part.text, size);
    if (writable < 0)
        return writable == -ENOSPC ? -ENOSPC : cannot_write(tier, writable, err);
    int result = write(context, writable, err);
    int fd = result < 0 ? -1 : open_locked(tier, part.text, O_RDONLY, LOCK_SH);
    if (fd >= 0 && fchmod(fd, 0400) == 0 &&
        renameat(tier->fd, part.text, tier->fd, file_name("", key, "").text) == 0)
        return fd;
    if (result >= 0)
        result = cannot_write(tier, fd < 0 ? fd : -errno, err);
    close_fd(&fd);
    unlinkat(tier->fd, part.text, 0);
    return result;
}

int cache_fill(struct cache *cache, const struct hash *key, uint64_t size, cache_writer *write, void *context,
               struct error *err) {
    double size_mb = (double)size / BYTES_PER_MB;
    int result = fill_tier(cache, IN_MEMORY, key, size, write, context, err);
    if (result == -ENOSPC && cache->tiers[IN_MEMORY].path)
        log_event(
            LOG_WARNING, "cache.spilled",
            "a frame of %.1f MB does not fit in %s, so it goes to disk in %s; raise --cache-mb, or give "
            "the host more shared memory (Docker: --shm-size)",
            size_mb, cache->tiers[IN_MEMORY].path, cache->tiers[SPILLED].path);
    if (result == -ENOSPC)
        result = fill_tier(cache, SPILLED, key, size, write, context, err);
    if (result == -ENOSPC)
        return no_room(size, err);
    cache->fills += result >= 0;
    return result;
}

struct cache_stats cache_stats(struct cache *cache) {
    struct cache_stats stats = {cache->cap, 0, 0, cache->hits, cache->fills, cache->evictions, cache->listed};
    for (int i = 0; i < TIER_COUNT; i++) {
        struct listing listing = list_tier(&cache->tiers[i]);
        stats.bytes += listing.bytes;
        stats.entries += listing.count;
        buf_free(&listing.entries);
    }
    return stats;
}
