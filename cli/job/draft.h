/* A job, as the command line describes it: for `run`, `submit` and `sweep`. */
#pragma once

#include "cli/job/draft_files.h"
#include "cli/job/draft_frames.h"
#include "schemas/job.h"

extern const struct option job_options[];

/* Starts as {0}. */
struct draft {
    const char *filename; /* for messages */
    struct buf code;
    char *run; /* these two are made up where no flag gives them */
    char *id;
    int64_t iteration;
    int64_t ttl_s;
    struct pairs params;
    struct draft_frames frames;
    struct draft_files files;
    struct pairs fields; /* the rest of the message */
};

/* Reads the code, from -c or the file that the command's one word names, and the flags. It fails for a job
 * that would be `invalid`.
 */
int draft_read(struct draft *draft, const struct args *args, bool files_only, struct error *err);

/* Stores the frames' files and the large files for `hold_s`. It fails as draft_frames_store does. */
int draft_store(struct draft *draft, const struct args *args, struct conn *conn, int hold_s,
                struct error *err);

/* Packs the job as it now stands, under `id`, in place of what `out` held, and checks it as a worker will. */
int draft_pack(struct draft *draft, const char *id, struct buf *out, struct error *err);

void draft_free(struct draft *draft);

/* --check alone, for a command that has no whole job. */
void draft_put_checks(struct buf *out, const struct args *args);
