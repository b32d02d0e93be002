/* What the page asks for. It ships with the server, so none of this is a public interface but /metrics.
 *
 * Each fills in the answer, or fails: -EINVAL for a wrong request, -ENOENT, or as conn_call does. */
#pragma once

#include "base/http.h"
#include "queue/redis/conn.h"

/* ?after=MARK&letters=N gives {status, pending, recent, letters}. &run=R narrows `pending` to that run. */
int api_overview(struct conn *conn, struct http_call *call, struct error *err);

/* ?most=N, and perhaps &run=R, gives the newest dead letters. */
int api_letters(struct conn *conn, struct http_call *call, struct error *err);

/* ?most=N, and perhaps &name=PART, gives {runs, is_whole}: the recorded runs that were active last. */
int api_runs(struct conn *conn, struct http_call *call, struct error *err);

/* ?run=R, and perhaps &after=CURSOR, gives {jobs, cursor, is_whole, first_ms}: the next of the run's recorded
 * jobs, each with its params, its verdicts and the numbers in its value. */
int api_run(struct conn *conn, struct http_call *call, struct error *err);

/* A job, named as job_view_load says, gives {code, code_is_cut, inputs, files, reply, letter, stdout, stderr,
 * artifacts, missing, pending, refused}. */
int api_job(struct conn *conn, struct http_call *call, struct error *err);

/* The same and &name=NAME gives that artifact, if its bytes are those of an image that can hold no script. */
int api_image(struct conn *conn, struct http_call *call, struct error *err);

/* ?run=R&id=ID&after=MARK gives {pending, entries}: the job's state, and what it has printed since. */
int api_live(struct conn *conn, struct http_call *call, struct error *err);

/* ?entry=N, and perhaps &died_ms=TIME and &limit=K=V,K=V. */
int api_replay(struct conn *conn, struct http_call *call, struct error *err);

/* The whole queue's figures, for Prometheus. */
int api_metrics(struct conn *conn, struct http_call *call, struct error *err);

/* For the files that hold those. */
int api_number(const struct http_call *call, const char *name, int64_t most, int64_t *ret, struct error *err);
int api_optional_number(const struct http_call *call, const char *name, int64_t most, int64_t *ret,
                        struct error *err);
int api_name(const struct http_call *call, const char *name, const char **ret, struct error *err);
int api_mark(const struct http_call *call, const char *name, const char **ret, struct error *err);
int api_send(struct http_call *call, const struct buf *packed, struct error *err); /* as JSON */
