/* Packing a whole reply, and setting aside for `more` what does not fit in it. */
#pragma once

#include "schemas/job.h"
#include "schemas/reply.h"

enum {
    REPLY_BULKY_FIELDS = 4, /* value, stdout, stderr, artifacts */
};

/* What the queue knows of a reply. */
struct reply_facts {
    const struct job *job;
    int64_t attempt;
    int64_t replay;
    double queue_ms;
    const char *kept; /* a frame's id, or NULL */

    /* The keys in `more` are this text and an index from 0. Each but the last holds `chunk_bytes`. */
    const char *more_prefix;
    size_t chunk_bytes;
};

/* Starts as {0}. */
struct packed_reply {
    struct buf bytes;

    /* Joined, these are the map that `more` stands for. They point into the outcome and into `heads`. */
    struct span more[2 * REPLY_BULKY_FIELDS];
    size_t more_count;
    struct buf heads[REPLY_BULKY_FIELDS];
};

/* Mends the outcome's stdout and stderr to UTF-8 in place, and copies no field that goes to `more`. */
void reply_pack(const struct reply_facts *facts, struct outcome *outcome, struct packed_reply *ret);
void packed_reply_free(struct packed_reply *reply);

/* The bytes in an outcome's fields that have no small limit. */
size_t reply_bulk(const struct outcome *outcome);

/* Appends the three pairs `id`, `run` and `iteration`, the last two nil where the job is not answerable. */
void reply_put_who(struct buf *out, const struct job *job);
