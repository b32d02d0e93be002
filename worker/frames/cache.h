/* The host's frame cache: one file per frame or window, which all its workers and cells share.
 *
 * Workers agree through flock alone, so a killed one leaves nothing to repair. A shared lock marks a file as
 * in use, and lasts while any descriptor or mapping made from that open does, in the worker or in a cell.
 * Eviction takes the least recently used file that it can lock exclusively.
 *
 * Files live in shared memory. One that does not fit there, or under the cap beside those in use, spills to
 * disk, where the page cache shares it just the same. Every function may be called from any thread. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/hash.h"

struct cache;

enum {
    CACHE_FILL_LOCK_LIFE_S = 10,
};

struct cache_options {
    const char *memory_parent; /* such as /dev/shm */
    const char *spill_parent;  /* such as /tmp */
    uint64_t cap;              /* in bytes, for each of the two */
};

int cache_new(const struct cache_options *options, struct cache **ret, struct error *err);

/* The host's last worker empties the cache. */
void cache_free(struct cache *cache);

/* A read-only descriptor that holds the entry in use, or -ENOENT. It never waits. */
int cache_open(struct cache *cache, const struct hash *key);

/* Takes the right to fill an entry, so that only one job on the host does. Gives a descriptor for
 * cache_unlock_fill, or -EWOULDBLOCK where another has it. */
int cache_lock_fill(struct cache *cache, const struct hash *key, struct error *err);
void cache_renew_fill_lock(int fill_lock); /* well within its life */
void cache_unlock_fill(struct cache *cache, const struct hash *key, int fill_lock);

/* Writes the entry's bytes to `fd`, from its start. */
typedef int cache_writer(void *context, int fd, struct error *err);

/* With the fill lock held: makes room, has `write` fill the entry, and publishes it. Gives what cache_open
 * would, or -ENOSPC where there is no room, or another failure, such as the writer's. It blocks. */
int cache_fill(struct cache *cache, const struct hash *key, uint64_t size, cache_writer *write, void *context,
               struct error *err);

/* Evicts spilled entries that are not in use until their disk has `size` bytes free, if that can be reached.
 */
void cache_free_disk(struct cache *cache, uint64_t size);

/* Fails unless an entry of `size` bytes could be written now. It may evict. */
int cache_check_room(struct cache *cache, uint64_t size, struct error *err);

/* Whether an entry of `size` bytes would take at most half of one of the cache's file systems. If there is no
 * room for such an entry, the host is short of space; a larger one is too large for the host. */
bool cache_should_fit(const struct cache *cache, uint64_t size);

struct cache_stats {
    uint64_t cap;
    uint64_t bytes; /* on the host, with those spilled */
    uint64_t entries;
    uint64_t hits; /* of this worker, as are the next three */
    uint64_t fills;
    uint64_t evictions;
    uint64_t listed; /* entries that it looked at to make room */
};

struct cache_stats cache_stats(struct cache *cache);
