/* Finds the cell in which a step of a chain is to run. For a first step that is a new one. For a job with
 * `after` it is a fork of the checkpoint, which is first rebuilt by replay if this worker does not hold it.
 */
#pragma once

#include "queue/consumer.h"
#include "worker/supervisor/chains/checkpoints.h"
#include "worker/supervisor/job/replay.h"

enum resume_state {
    RESUME_IDLE,
    RESUME_FORKING,  /* the job's own cell */
    RESUME_WAITING,  /* for another slot, which rebuilds the same checkpoint */
    RESUME_FETCHING, /* the chain's records */
    RESUME_FORKING_ANCESTOR,
    RESUME_REPLAYING,
};

/* The owner sets the members above the gap, and leaves the rest zero. */
struct resume {
    struct checkpoints *checkpoints;
    struct consumer *consumer;
    struct frame_loader *loader;
    struct cell_runner *runner;
    const struct lease *lease;
    struct outcome *outcome; /* gets the reason where the checkpoint cannot be rebuilt */
    /* `chain` is the owner's, or NULL with that reason. It may be lost, which its step then reports. This may
     * run before resume_start returns. */
    void (*done)(void *context, struct chain_cell *chain);
    void *context;

    /* For the reply, once `done` has run. */
    enum resumed resumed;
    char *note; /* or NULL */

    enum resume_state state;
    bool replayed;
    bool alone; /* A rebuilt checkpoint could not be forked, so this job is to go on in the replay's cell. */
    const char *from; /* the key of the checkpoint that is being forked */
    struct chain_cell *chain;
    struct ancestry_fetch *fetch;
    struct ancestry *ancestry;
    size_t first_step; /* of the ancestry, that is replayed */
    struct replay_step *steps;
    struct replay replay;
    size_t differing; /* how many steps gave another value than the first time */
    size_t first_differing;
    struct timer timer;
    struct resume *next;
};

void resume_start(struct resume *resume);

/* Cancels what runs, and leaves `resume` as {0}. */
void resume_free(struct resume *resume);
