/* A job's `files`: what its folder holds when it starts. docs/job-files.md describes them. */
#pragma once

#include "base/hash.h"
#include "schemas/job.h"

enum {
    JOB_MAX_FILES = 200,
    JOB_MAX_PATH = 255,
    JOB_MAX_PATH_PARTS = 16,
    /* Senders store a larger file. Even the most files of this size leave room in a message for the code. */
    JOB_FILE_INLINE_BYTES = 32 << 10,
};

enum file_kind {
    FILE_INLINE,   /* The message holds its bytes. */
    FILE_STORED,   /* The frame store holds its bytes, with no name. */
    FILE_OF_FRAME, /* It is written from one of the job's frames. */
};

struct job_file {
    struct span path;
    enum file_kind kind;
    struct span content;  /* of FILE_INLINE */
    struct hash id;       /* of FILE_STORED */
    struct span variable; /* of FILE_OF_FRAME */
};

/* Fills the members of `job` that are about files. */
int job_files_parse(struct wire_item map, struct job *job, struct error *err);

/* Once all the fields are read: fails where frames and stored files are too many together. */
int job_files_check_count(const struct job *job, struct error *err);

/* Whether the file at `path` is Python source, which is scanned and may be imported. */
bool job_path_is_module(struct span path);

/* The first file that is neither a module nor written from a frame, or NULL. */
const struct job_file *job_data_file(const struct job *job);

/* How many descriptors the job's cell is given: one for each frame, and then one for each stored file. */
size_t job_input_count(const struct job *job);

/* The stored file that is at `index` among those descriptors. */
const struct job_file *job_stored_file(const struct job *job, size_t index);

/* Packs a map from each path to the hash of its bytes, or to {frame: variable}. */
void job_files_put_hashes(struct buf *out, const struct job *job);
