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

struct upload {
    char name[33]; /* random, so that no two uploads touch each other's chunks */
    int64_t chunks;
    bool overfill; /* go on when Redis is full: a job's result must get in for the queue to drain */
    transfer_progress *progress; /* may be NULL */
    void *context;
};

struct upload upload_new(void);

/* A chunk's key is this and its index from 0. To be freed. */
char *upload_key_prefix(const char *queue, const char *name);

/* Stores `parts`, joined, and counts the chunks. On failure it takes back what it can. */
int upload_send(struct conn *conn, struct upload *upload, const struct span *parts, size_t count,
                struct error *err);
