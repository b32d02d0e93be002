/* The jobs that a job builds on: the chain that it continues, and the jobs that made its kept frames. They
 * are read from their records, so that they can be run again. */
#pragma once

#include "base/hash.h"
#include "queue/redis/conn.h"
#include "schemas/job.h"

enum {
    CHECKPOINT_KEY_SIZE = 64,
    ANCESTRY_MOST_STEPS = 10000,
    ANCESTRY_MOST_BYTES = 512 << 20,
};

struct ancestor {
    struct job job;                /* with its id, seed, policy and limits as it ran */
    struct hash *frame_ids;        /* one per `job.frames` */
    char key[CHECKPOINT_KEY_SIZE]; /* its lease's, or "" where it is no checkpoint */
    struct hash value_hash;        /* of its outcome's `value` */
    int64_t after;                 /* the place in `steps` of the job that it continues, or -1 */
    int64_t *makers;               /* per `job.frames`, the place of the job that kept that frame, or -1 */
    struct buf record;             /* packed, as queue/records.h gives it; `job` points into it */
};

struct ancestry {
    struct ancestor *steps; /* Each comes before those that depend on it. The job itself is not among them. */
    size_t count;
    int64_t after;          /* These two are the job's own, and mean what an ancestor's do. */
    int64_t *makers;        /* It has JOB_MAX_FRAMES places. */
    const char *incomplete; /* NULL where it is whole. Otherwise the reason, and there are no steps. */
};

/* `job` is a packed record of `run`, or what parents.lua gives. Without `with_kept_frames` the steps are only
 * the chain, and every maker is -1. It blocks, and fails as conn_call does. */
int ancestry_fetch(struct conn *conn, const char *run, struct span job, bool with_kept_frames,
                   struct ancestry **ret, struct error *err);

/* One that could not be fetched. */
struct ancestry *ancestry_incomplete(const char *reason);

/* Frees `ancestry` itself too. It may be NULL. */
void ancestry_free(struct ancestry *ancestry);
