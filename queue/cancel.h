/* Ending jobs that have not ended yet. */
#pragma once

#include "queue/redis/conn.h"

struct cancel_report {
    int64_t cancelled; /* waiting or running jobs, which now have their reply */
    int64_t unread;    /* messages that no worker has read: any that match are cancelled when one does */
    bool ended;        /* the one job that was named had ended already */
};

/* Cancels the job `id` of `run`, or with a NULL `id` all of the run's jobs that were sent before now. It
 * blocks, and fails as conn_call does. */
int cancel_jobs(struct conn *conn, const char *run, const char *id, struct cancel_report *ret,
                struct error *err);
