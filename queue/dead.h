/* The dead-letter queue. schemas/keys.md has the fields of a letter.
 *
 * Every function blocks and fails as conn_call does. A letter is known by its `entry` number, and -ENOENT
 * says that it is gone. Answers are packed, and replace what `ret` held. */
#pragma once

#include "queue/redis/conn.h"
#include "schemas/limits.h"

/* Each part is NULL or 0 where it does not apply. */
struct dead_filter {
    const char *id;
    const char *run;
    const char *status;
    int64_t least_age_ms;
    int64_t greatest_age_ms;
    int64_t below_entry;
};

struct dead_page {
    struct buf letters; /* `count` packed summaries, one after another, newest first */
    size_t count;
    int64_t next_below; /* the next page's `below_entry`, or 0 where this is the last */
    int64_t total;      /* in the whole queue */
    int64_t dropped;    /* to make room, since the queue was last purged empty */
};

void dead_page_free(struct dead_page *page);

/* Up to `most` letters that match. */
int dead_list(struct conn *conn, const struct dead_filter *filter, size_t most, struct dead_page *ret,
              struct error *err);

/* The whole letter but for its message. */
int dead_show(struct conn *conn, int64_t entry, struct buf *ret, struct error *err);

/* The message, as the bytes were sent. */
int dead_message(struct conn *conn, int64_t entry, struct buf *ret, struct error *err);

/* Gives {id, run, iteration, entry, attempt, replay}. -EINVAL, with the reason, where it cannot be replayed.
 * Unless `died_ms` is 0, the letter must have died at that time. */
int dead_replay(struct conn *conn, int64_t entry, int64_t died_ms, const struct limits *changed,
                struct buf *ret, struct error *err);

/* Counts those that were still there. */
int dead_purge(struct conn *conn, const int64_t *entries, size_t count, int64_t *ret_purged,
               struct error *err);
