/* A job's files, from --file. */
#pragma once

#include "cli/command.h"
#include "cli/job/draft_frames.h"

/* Starts as {0}. */
struct draft_files {
    struct pairs contents; /* the job's `files` */
    struct pairs large;    /* by id, the bytes that are yet to be stored; these values are not packed */
};

/* Reads the files. A source that is a variable of `frames` stands for that frame. */
int draft_files_read(struct draft_files *files, const struct args *args, const struct draft_frames *frames,
                     struct error *err);

/* Stores the large files for `hold_s`, and lets go of their bytes. */
int draft_files_store(struct draft_files *files, struct conn *conn, int hold_s, struct error *err);

void draft_files_free(struct draft_files *files);
