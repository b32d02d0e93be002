/* A job's frames, from --frame and the flags that cut windows out of them. */
#pragma once

#include "cli/command.h"
#include "cli/pandas.h"
#include "schemas/pairs.h"

struct draft_frame {
    char *variable;
    char *path;          /* NULL where Redis has the frame already */
    char *file_like_ref; /* a source that is named like a file, where there is no such file */
    struct pairs window; /* `ref` and the bounds */
    struct pandas_process reader;
};

struct draft_frames {
    struct draft_frame *items;
    size_t count;
};

/* Where `files_only`, there is no Redis that could hold a name. A file's `ref` is a stand-in until it is
 * stored. */
int draft_frames_read(struct draft_frames *frames, const struct args *args, bool files_only,
                      struct error *err);

/* Reads the files, several at once, and stores them under no name for `hold_s`. Gives -ECHILD where a reader
 * has told the user why not. */
int draft_frames_store(struct draft_frames *frames, const struct args *args, struct conn *conn, int hold_s,
                       struct error *err);

void draft_frames_put(struct buf *out, const struct draft_frames *frames);
void draft_frames_free(struct draft_frames *frames);
