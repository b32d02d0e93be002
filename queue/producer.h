/* A sender's side of the queue: submitting a job and reading a stored reply. waiter.h waits for replies.
 * Calls fail as conn_call does. */
#pragma once

#include "queue/redis/conn.h"
#include "schemas/wire.h"

int producer_submit(struct conn *conn, struct span message, struct error *err);

/* 1 where some worker's heartbeat is current, else 0. */
int producer_has_worker(struct conn *conn, struct error *err);

/* Gives 1 and the job's latest reply, or 0 where it has none. */
int producer_get_result(struct conn *conn, const char *run, const char *id, struct buf *ret,
                        struct error *err);

/* Replaces `ret` by the packed map that a reply's `more` stands for, or by nothing for a reply without.
 * -ENOENT where it has expired or its reader has deleted it, and -EFBIG past `limit` bytes. */
int producer_fetch_more(struct conn *conn, struct wire_item reply, size_t limit, struct buf *ret,
                        struct error *err);

/* Checks `reply`, and puts the fields that its `more` holds back in. */
int producer_complete_reply(struct conn *conn, struct buf *reply, struct error *err);
