/* The records of runs. schemas/keys.md has the fields of a run and of a record.
 *
 * Every function blocks and fails as conn_call does. Answers are packed, and replace what `ret` held. */
#pragma once

#include "queue/redis/conn.h"
#include "schemas/job.h"

enum {
    RECORDS_CURSOR_SIZE = JOB_MAX_NAME + 32,
};

/* Starts as {0}, which is before the first. Each call replaces the items with the next ones. */
struct records_page {
    struct buf items; /* `count` packed maps, one after another */
    size_t count;
    bool has_more;
    char cursor[RECORDS_CURSOR_SIZE];
};

void records_page_free(struct records_page *page);

/* Makes the jobs that version 0.1.0 has ended readable too. It is quick where there are no new ones. */
int records_adopt(struct conn *conn, struct error *err);

/* Up to `most` runs, the latest to end a job first. Their names contain `part`, which may be "". */
int records_list_runs(struct conn *conn, const char *part, size_t most, struct records_page *page,
                      struct error *err);

struct records_query {
    const char *run;
    size_t most;
    bool with_replies;
    bool with_ancestors; /* Also the records whose replies have expired, but which later ones need. */
};

/* The next records in the order that their jobs ended. A page holds a few megabytes at most, and may be empty
 * although there are more. The cursor stays good after the last page, for the jobs that end later. */
int records_list_jobs(struct conn *conn, const struct records_query *query, struct records_page *page,
                      struct error *err);

/* One record, with its reply. -ENOENT where there is none. */
int records_get(struct conn *conn, const char *run, const char *id, struct buf *ret, struct error *err);

/* Appends the job as it ran: its message as a map, with the seed, policy and limits that it had. Frames are
 * named as they were sent. It appends nil where the record has no message, or one that is no map. */
void record_put_job(struct buf *out, struct wire_item record);
