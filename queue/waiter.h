/* Sends the jobs of one iteration and waits for their replies, by the rules of client/paddock/waiting.py.
 *
 * A reply is read from its job's result key, through await.lua, so no other job's reply is ever taken. A job
 * that Redis does not know after a lost connection is sent again. Calls fail as conn_call does, and are safe
 * to repeat after a failure. */
#pragma once

#include "queue/redis/conn.h"

struct waiter;

/* Is given each whole reply, and may take its bytes. `index` is that of the job's `struct awaited`. */
typedef void waiter_callback(void *context, size_t index, struct buf *reply);

struct awaited {
    size_t index; /* the caller's number for the job */
    char *id;
    struct buf message;
    char *digests; /* those that count as this job, with spaces between; NULL where the id is surely new */
    bool is_sent;  /* true from the start for a job that Redis has from an earlier sender */
};

/* `conn` and `run` must outlive it. */
struct waiter *waiter_new(struct conn *conn, const char *run, int64_t iteration, waiter_callback *receive,
                          void *context);
void waiter_free(struct waiter **waiter);

enum earlier_job {
    EARLIER_NONE,
    EARLIER_PENDING,
    EARLIER_ENDED,
    EARLIER_CANCELLED,
};

/* Looks for a job with one of `digests` under each of `ids` in turn. Gives an `enum earlier_job`, and the
 * place in `ids` where it found one. */
int waiter_find_earlier(struct waiter *waiter, const char *const *ids, size_t count, const char *digests,
                        size_t *ret_place, struct error *err);

/* Takes over the job's id, message and digests. The next turn sends it. */
void waiter_add(struct waiter *waiter, struct awaited job);

/* The jobs that have no reply yet, oldest first. */
size_t waiter_count(const struct waiter *waiter);
const char *waiter_id(const struct waiter *waiter, size_t place);

/* Sends what must be sent, and hands over the replies that have come. With none, it waits up to `wait_ms` for
 * a job to end. Gives -ENOENT where Redis has neither a job nor its reply, and that job is then dropped. */
int waiter_turn(struct waiter *waiter, int wait_ms, struct error *err);

/* Whether a worker was alive at the last look. */
bool waiter_saw_worker(const struct waiter *waiter);
