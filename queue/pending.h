/* Reading jobs that wait or run. schemas/keys.md has the fields of each answer.
 *
 * Every function blocks and fails as conn_call does. Answers replace what `ret` held. */
#pragma once

#include "queue/redis/conn.h"

/* A packed list of the running jobs and the first waiting ones. `run`, and then `id`, narrow it unless NULL.
 */
int pending_list(struct conn *conn, const char *run, const char *id, struct buf *ret, struct error *err);

/* The message as it was sent, or nothing where the job is not pending. */
int pending_message(struct conn *conn, const char *run, const char *id, struct buf *ret, struct error *err);

/* A packed list of the newest entries of the job's live stream after `mark`, oldest first. Each is a map of
 * the entry's fields, as text, and its own `mark`. */
int pending_live_text(struct conn *conn, const char *run, const char *id, const char *mark, struct buf *ret,
                      struct error *err);
