/* A job in this worker's hands, from its head start or its claim until Redis has acknowledged its end. */
#pragma once

#include "queue/consumer.h"
#include "queue/redis/request.h"
#include "queue/upload.h"
#include "schemas/reply_pack.h"

#include <sys/queue.h>

enum {
    TOKEN_SIZE = 33,
    BATCH_MOST_JOBS = 32,
};

/* From LOCAL_HELD on, the job has ended here. */
enum local_state {
    LOCAL_PREPARED,   /* It has a head start but no claim yet, and is in no list. */
    LOCAL_AHEAD,      /* It was claimed ahead, and waits for the slot that its batch has. */
    LOCAL_START_DUE,  /* It has that slot, and starts at the end of this turn of the loop. */
    LOCAL_RUNNING,    /* It is in one of the worker's slots. */
    LOCAL_HELD,       /* Its reply is packed, and waits for the end of its batch. */
    LOCAL_UPLOAD_DUE, /* The upload of its large parts failed, and will be tried again. */
    LOCAL_UPLOADING,  /* A thread is uploading them, and owns the members from `outcome` on. */
    LOCAL_END_DUE,    /* Its finish or requeue waits for the control link. */
    LOCAL_END_SENT,   /* Its finish or requeue waits for Redis's answer. */
};

struct local_job {
    struct lease lease; /* This comes first, since the worker knows the job by it. */
    TAILQ_ENTRY(local_job) entry;
    enum local_state state;
    struct buf message;
    char *name; /* "run:id" */
    char token[TOKEN_SIZE];
    int64_t claimed_ns;
    uint64_t batch;  /* The jobs of a batch share this number. 0 once the batch has ended. */
    bool runs_alone; /* This is its last try. */
    bool declined;   /* This worker cannot run it. */
    bool requeued;   /* It ends by going back to the queue, and not with a reply. */
    bool checkpoint_evicted;

    struct outcome outcome;
    bool bulk_dropped;
    struct packed_reply reply;
    struct upload more;
    struct hash value_hash; /* "" unless a later job may have to run this one again. */
    struct hash kept;       /* The id of the frame that it keeps, or "". */
};

TAILQ_HEAD(local_jobs, local_job);

/* Some jobs of one batch, in the order of their claims. */
struct job_group {
    size_t count;
    struct local_job *jobs[BATCH_MOST_JOBS];
};

/* The id under which it was claimed. */
const char *local_job_id(const struct local_job *job);

void local_job_free(struct local_job *job);

/* Takes the job out of the list, and frees it. */
void local_jobs_remove(struct local_jobs *jobs, struct local_job *job);

/* Adds each job's name and token to a script's arguments. */
void local_jobs_add_leases(const struct local_jobs *jobs, struct request *request);

/* Reads frame ids that have spaces between them into an array, to be freed. NULL where there are fewer than
 * `count`. */
struct hash *frame_ids_parse(const char *ids, size_t count);
