/* Reading jobs that have ended, for the dashboard. schemas/keys.md describes the records.
 *
 * Every function blocks and fails as conn_call does. Answers replace what `ret` held. A `mark` is the id of
 * an entry in the stream `recent`. */
#pragma once

#include "queue/redis/conn.h"

bool recent_mark_is_valid(const char *mark);

/* A packed list of the newest `most` records after `mark`, oldest first, each with its own `mark` added. */
int recent_jobs(struct conn *conn, const char *mark, int64_t most, struct buf *ret, struct error *err);

/* That one packed entry, or nothing where it is no longer kept. */
int recent_job(struct conn *conn, const char *mark, struct buf *ret, struct error *err);

/* The start of the code of a job that a worker of version 0.1.0 ended, or nothing where it is not kept. */
int recent_code(struct conn *conn, const char *mark, struct buf *ret, struct error *err);
