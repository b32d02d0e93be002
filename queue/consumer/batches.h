/* Under a backlog of short jobs, one call finishes several and claims several, which costs Redis far less.
 *
 * Each claim for a slot starts a batch, which is usually that one job. The jobs that were claimed ahead with
 * it then run one after another in the same slot, and their replies are held until the last has ended. A
 * batch that takes too long is cut short: its replies are sent, and the jobs that have not started go back.
 */
#pragma once

#include "queue/consumer/control.h"

struct batches {
    struct control *control;
    uint64_t last_number;
    struct timer overdue; /* It fires when the oldest batch of several jobs has had its time. */
};

/* Gives the number of a new batch, for its jobs' `batch`. */
uint64_t batches_begin(struct batches *batches, bool has_several);

/* Both end a job that is running or was claimed ahead. The first takes what `outcome` holds. */
void batches_finish(struct batches *batches, struct local_job *job, struct outcome *outcome);
void batches_requeue(struct batches *batches, struct local_job *job);

/* Cuts a batch short, if there is one, so that its slot is free after the job that is in it. */
void batches_cut_one(struct batches *batches);

/* Starts the jobs whose turn in their batch has come. */
void batches_advance(struct batches *batches);
