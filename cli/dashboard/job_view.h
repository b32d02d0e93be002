/* All that Redis holds of one job, from wherever it is kept: the pending job, the record or a dead letter. */
#pragma once

#include "base/http.h"
#include "queue/redis/conn.h"

/* Each part is packed, and empty where there is none. */
struct job_view {
    struct buf pending; /* as pending_list gives it */
    struct buf message;
    struct buf code; /* text, for a job of version 0.1.0 that has no message left */
    struct buf reply;
    struct buf more;
    struct error missing; /* why `more` could not be read */
    struct buf letter;
    bool is_refused; /* Another job had the id, and none of the above is that job's. */
};

/* The query is ?run=R&id=ID, and perhaps &mark=MARK for one ending in `recent`. Or it is a dead letter's
 * ?entry=N, and perhaps its &died_ms=TIME. Call job_view_free whether or not it fails. */
int job_view_load(struct conn *conn, const struct http_call *call, struct job_view *view, struct error *err);
void job_view_free(struct job_view *view);
