/* Reading how a queue stands, for commands and the dashboard. schemas/keys.md has the fields of each answer.
 *
 * Every function blocks and fails as conn_call does. Answers are packed, and replace what `ret` held. */
#pragma once

#include "queue/redis/conn.h"
#include "schemas/wire.h"

/* Redis's memory, in bytes. */
struct memory_state {
    int64_t used;            /* 0 where Redis does not tell. */
    int64_t max;             /* 0 where there is no `maxmemory`. */
    int64_t room;            /* What large replies may still take, if there is a `max`. */
    int64_t replies_dropped; /* How many replies of the queue have lost their bulk for lack of room. */
};

/* Reads it from a status, or from a heartbeat's answer. */
struct memory_state inspect_memory(struct wire_item status);

/* Workers, depths, counters, and up to `most_runs` of the runs that have pending jobs. */
int inspect_status(struct conn *conn, int64_t most_runs, struct buf *ret, struct error *err);

/* A place in a stream: the id of an entry. */
struct stream_mark {
    char id[48];
};

#define STREAM_START ((struct stream_mark){"0-0"})

/* The place from which `count` entries are left in the events stream. */
int inspect_events_tail(struct conn *conn, int64_t count, struct stream_mark *ret, struct error *err);

/* A list of the next events after `mark`, oldest first, and moves `mark` past them. Where there are none it
 * waits up to `wait_ms` for one, and may then give an empty list. */
int inspect_events(struct conn *conn, struct stream_mark *mark, int wait_ms, struct buf *ret,
                   struct error *err);
