/* Large bodies go to Redis in chunks, which expire unless a script then commits them. */
#pragma once

#include "queue/redis/conn.h"

enum {
    /* With Redis's header, a whole MiB would fall in its allocator's next size class: a quarter more memory.
     */
    UPLOAD_CHUNK_BYTES = (1 << 20) - 64,
};

/* Told how far a transfer has come. */
typedef void transfer_progress(void *context, uint64_t done, uint64_t total);

/* What an upload does as Redis fills up. */
enum upload_when_full {
    UPLOAD_STOP,       /* It fails at `maxmemory`. */
    UPLOAD_LEAVE_ROOM, /* It fails earlier, so that Redis still takes jobs. This is for a job's large result.
                        */
    UPLOAD_OVERFILL, /* It goes past `maxmemory`. A small result must get in, or the queue could not drain. */
};

struct upload {
    char name[33]; /* random, so that no two uploads touch each other's chunks */
    int64_t chunks;
    enum upload_when_full when_full;
    transfer_progress *progress; /* may be NULL */
    void *context;
};

struct upload upload_new(void);

/* A chunk's key is this and its index from 0. To be freed. */
char *upload_key_prefix(const char *queue, const char *name);

/* Stores `parts`, joined, and counts the chunks. On failure it takes back what it can. -ENOSPC where Redis
 * has no room. */
int upload_send(struct conn *conn, struct upload *upload, const struct span *parts, size_t count,
                struct error *err);
