/* What the page asks for. It ships with the server, so none of this is a public interface but /metrics.
 *
 * Each fills in the answer, or fails: -EINVAL for a wrong request, -ENOENT, or as conn_call does. */
#pragma once

#include "base/http.h"
#include "queue/redis/conn.h"

/* ?after=MARK&letters=N gives {status, recent, letters}. */
int api_overview(struct conn *conn, struct http_call *call, struct error *err);

/* ?run=R&id=ID&mark=MARK, or a dead letter's ?entry=N, gives {code, code_is_cut, reply, stdout, stderr,
 * artifacts, missing}. */
int api_job(struct conn *conn, struct http_call *call, struct error *err);

/* The same and &name=NAME gives that artifact, if its bytes are those of an image that can hold no script. */
int api_image(struct conn *conn, struct http_call *call, struct error *err);

/* ?entry=N, and perhaps &limit=K=V. */
int api_replay(struct conn *conn, struct http_call *call, struct error *err);

/* The whole queue's figures, for Prometheus. */
int api_metrics(struct conn *conn, struct http_call *call, struct error *err);

/* For the files that hold those. */
int api_number(const struct http_call *call, const char *name, int64_t most, int64_t *ret, struct error *err);
int api_mark(const struct http_call *call, const char *name, const char **ret, struct error *err);
int api_send(struct http_call *call, const struct buf *packed, struct error *err); /* as JSON */
