/* Runs jobs again, in order and in one namespace, each with its own frames, params, files, seed and limits.
 * They run quietly: they give a value, but no preview and no artifacts.
 *
 * A lost checkpoint is rebuilt by a replay on the recorded frames, whose end state is kept. A check's rerun
 * is a replay on changed frames. */
#pragma once

#include "worker/supervisor/job/inputs.h"

struct replay_step {
    const struct job *job;
    const struct hash *frame_ids; /* the recorded frames, which are fetched and cut as for any job */
    /* Or else, unless this is NULL, the descriptors of all its inputs. They stay the owner's. */
    const int *frames;
    struct span pick; /* as in `struct cell_runner` */
};

/* The owner sets the members above the gap, and leaves the rest zero. All that they point at must outlive the
 * replay. A step's `frames` is not read before the step before it has ended. */
struct replay {
    const struct cell_runner *model; /* gives the loop, the pools, the policy and `requeue` */
    struct frame_loader *loader;
    const struct replay_step *steps;
    size_t count;
    struct chain_cell *chain; /* a ready cell to go on in, which the replay takes; NULL for a fresh one */
    /* What the cell does after the last step. Unless it dies, `done` may take `chain`, and set that to NULL.
     */
    enum step_end then;
    /* Hears of each step that ended ok, the last included. It may be NULL, and must not free the replay. */
    void (*step_done)(void *context, size_t index, const struct report *report);
    /* Runs once, from the loop, with the last step, or with the first that did not end ok. It may take what
     * the report's outcome holds, and free the replay. */
    void (*done)(void *context, size_t index, struct report *report);
    void *context;

    size_t index;
    struct cell_runner runner;
    struct inputs inputs;
    struct report failure; /* of a step that never reached a cell */
    struct timer timer;
};

/* There must be at least one step. */
void replay_start(struct replay *replay);

/* Cancels what runs, and leaves `replay` as {0}. */
void replay_free(struct replay *replay);
