/* One rerun of a check: a job's recipe on one variant of its root frames. */
#pragma once

#include "worker/supervisor/checks/recipe.h"
#include "worker/supervisor/job/replay.h"

/* The owner sets the members above the gap, and leaves the rest zero. All that they point at must outlive the
 * rerun. */
struct rerun {
    const struct cell_runner *model; /* gives the loop, the pools and `requeue` */
    const struct recipe *recipe;
    const int *roots;  /* the real frames and the stored files, as gathered for `recipe->roots` */
    int variants_file; /* holds other variants too, so no cell may be given it */
    struct span
        places; /* packed: for each root frame, [offset, length] in that file, or nil for the real one */
    struct span pick; /* packed: what the job's cell is to pick */
    /* Runs once, from the loop, with a memory file that holds the pick, or else -1 and the reason. It takes
     * both, and may free the rerun. */
    void (*done)(void *context, int pick, char *failure);
    void *context;

    int *varied; /* for each root frame that has been seen to, a file of its own or -1 */
    size_t varied_count;
    off_t offset, end; /* of what is still to be copied into the last of those */
    int *made;         /* for each job of the recipe, the frame that it gave, or -1 */

    /* The recipe runs in legs. A leg ends with its chain, or with a job whose value becomes a frame. */
    size_t first, last;
    struct replay_step *leg;
    int *leg_inputs;          /* those of all its steps, one after another */
    size_t step, input;       /* the next to be found, */
    size_t leg_input_count;   /* and how many have been */
    struct buf windows;       /* the descriptors of those that were cut for this leg */
    struct chain_cell *chain; /* between two legs of one chain */

    struct cell_runner runner; /* cuts windows, and is the model of each leg */
    struct replay replay;
    struct timer timer;
};

void rerun_start(struct rerun *rerun);

/* Cancels what runs, and leaves `rerun` as {0}. */
void rerun_free(struct rerun *rerun);
