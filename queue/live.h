/* Reads what one `live` job prints, so that each part is handed over once and in order: from the job's stream
 * while it runs, and the rest from its reply. client/paddock/live.py follows the same rules. */
#pragma once

#include "queue/redis/conn.h"
#include "schemas/wire.h"

enum printed {
    PRINTED_STDOUT,
    PRINTED_STDERR,
    PRINTED_COUNT,
};

/* The owner sets the members above the gap, and leaves the rest zero. */
struct live_reader {
    void (*show)(void *context, enum printed stream, struct span text);
    /* The job has started again, and the text that follows is that of this attempt, from its start. */
    void (*restarted)(void *context, int64_t attempt);
    void *context;

    char *last_entry;
    int64_t attempt; /* These two are of the text shown so far, or 0. */
    int64_t started_ms;
    struct buf shown[PRINTED_COUNT];
    bool is_refused;
};

/* 1 where every worker of the queue knows the field `live`, else 0. Fails as conn_call does. */
int live_is_offered(struct conn *conn, struct error *err);

/* Shows the stream's new entries. It cannot fail, since what it misses comes with the reply. */
void live_reader_read(struct live_reader *reader, struct conn *conn, const char *run, const char *id);

/* Shows what the reply has beyond the text shown so far. */
void live_reader_finish(struct live_reader *reader, struct wire_item reply);

void live_reader_free(struct live_reader *reader);
