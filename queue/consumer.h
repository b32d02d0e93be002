/* A worker's side of the queue: intake, claims, leases, reaping and finishing. docs/lifecycle.md has the
 * states.
 *
 * It keeps the worker's slots filled and rides out any outage by itself. Its hooks run from the loop, never
 * from inside a call that the worker made. */
#pragma once

#include "base/hash.h"
#include "base/loop.h"
#include "queue/ancestry.h"
#include "queue/inspect.h"
#include "queue/redis/endpoint.h"
#include "schemas/job.h"
#include "schemas/reply.h"

struct consumer;

/* A claimed or prepared job. The consumer owns it; it is the worker's to read until it is finished, requeued,
 * revoked or abandoned. */
struct lease {
    struct job job;         /* with its id, its seed, its chain's policy and a replay's limits filled in */
    struct hash *frame_ids; /* one per `job.frames`, as resolved at admission */
    int64_t attempt;
    int64_t replay;
    double queue_ms;
    char key[CHECKPOINT_KEY_SIZE];       /* No other attempt at any job has it. "" without `checkpoint`. */
    char after_key[CHECKPOINT_KEY_SIZE]; /* The key of the checkpoint that it continues, or "". */
    int64_t depth;                       /* How many steps come before it. */
    void *owner;                         /* for the worker */
};

struct consumer_options {
    const struct endpoint *endpoint; /* must outlive the consumer */
    const char *queue;
    const char *worker; /* this worker's name, unique to the process */
    int slots;
    int64_t lease_ms;
    int64_t dead_letter_cap; /* 0 for the default */

    /* A packed map of policy name → {hash, limits}. The worker is given only jobs that it covers. */
    struct span offer;
    /* A packed map of hash → JSON for the operator's policies, which the queue keeps for exports. */
    struct span policy_texts;

    /* This job will probably be claimed in a moment: take a slot and get it ready, but run none of its code.
     * False declines. After true, `start` or `abandon` follows with the same lease. */
    bool (*prepare)(void *context, struct lease *lease);
    void (*abandon)(void *context, struct lease *lease);
    /* Run this job. The worker may finish or requeue it before it returns. */
    void (*start)(void *context, struct lease *lease);
    /* The job is being cancelled: stop it, and finish it as `cancelled` before returning. */
    void (*cancel)(void *context, struct lease *lease);
    /* The job was cancelled without us, or the lease was lost: stop it. The lease is gone once this returns.
     */
    void (*revoke)(void *context, struct lease *lease, const char *why);
    void *context;
};

/* It admits and reaps from the start, but claims nothing until consumer_claim_jobs(true). */
struct consumer *consumer_new(struct loop *loop, const struct consumer_options *options);
void consumer_claim_jobs(struct consumer *consumer, bool claim);

/* Frees the slot and delivers the reply, however long Redis stays away. It takes what `outcome` holds. An
 * `ok` job that has `keep` must have a sound table as its value, which is stored as a frame. */
void consumer_finish(struct consumer *consumer, struct lease *lease, struct outcome *outcome);

/* Adds UTF-8 text to a running job's live stream. `stream` is "stdout" or "stderr", and `offset` is how many
 * bytes of it came before. False, with nothing sent, while Redis is away. */
bool consumer_publish(struct consumer *consumer, struct lease *lease, const char *stream, size_t offset,
                      struct span text);

/* Frees the slot and puts the job back at the front of its run, without using up an attempt. */
void consumer_requeue(struct consumer *consumer, struct lease *lease);

/* It owns `ancestry`, which is never NULL. */
typedef void ancestry_callback(void *context, struct ancestry *ancestry);

/* Reads the ancestry of a claimed job, however long Redis stays away, and calls `done` from the loop. Until
 * then the fetch can be cancelled. It does not refer to `lease` after this call. */
struct ancestry_fetch *consumer_fetch_ancestry(struct consumer *consumer, const struct lease *lease,
                                               bool with_kept_frames, ancestry_callback *done, void *context);
void consumer_cancel_fetch(struct ancestry_fetch *fetch);

/* Tells the queue that this worker has rebuilt a checkpoint, or no longer has it, or could not rebuild it.
 * The queue only steers jobs by this, so a note that an outage loses costs no more than time. */
void consumer_note_checkpoint(struct consumer *consumer, const char *key, bool in_memory);

/* Stops intake and claims for good. Once every job's end is delivered, it signs the worker off. */
void consumer_drain(struct consumer *consumer);

struct consumer_state {
    bool connected;
    bool drained;       /* consumer_drain has run its course: it is safe to free the consumer */
    size_t undelivered; /* finished or requeued jobs that Redis has not yet acknowledged */

    /* Of the whole queue, as of the last heartbeat. */
    int64_t waiting;
    int64_t running;
    int64_t dead_letters;
    int64_t oldest_wait_ms;
    struct memory_state memory;
};

struct consumer_state consumer_state(const struct consumer *consumer);

/* Only once it is drained. A worker that cannot wait for that just exits, and its leases run out. */
void consumer_free(struct consumer *consumer);
