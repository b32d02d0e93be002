/* When an idle worker sends one message for admission, Redis will almost surely grant it that job. So the
 * worker prepares the job meanwhile. None of the job's code runs before the claim, and a wrong guess costs
 * only a spare cell. */
#pragma once

#include "queue/consumer/control.h"

/* The id that a frame's name stood for in the last job that used it. */
struct known_frame {
    struct hash id;
    bool repeated; /* It was the same the time before, unlike a name that each iteration keeps anew. */
};

/* Starts as {core}. */
struct head_start {
    struct core *core;
    struct local_job *job;           /* The prepared job, or NULL. */
    const struct control_call *call; /* The call that admits it. */
    struct known_frame
        known_frames[256]; /* Indexed by a hash of the name. A collision costs a wrong guess. */
};

/* Has the worker prepare the one job that `call` admits, if it can. It may take what `job` holds. */
void head_start_begin(struct head_start *head_start, const struct control_call *call, struct job *job);

/* `call` has been answered. `frame_ids` are those of its claim on the job that it admitted, or NULL where
 * there is no such claim. Gives the prepared job if the guess was right, and otherwise abandons it. */
struct local_job *head_start_end(struct head_start *head_start, const struct control_call *call,
                                 const char *frame_ids);

void head_start_abandon(struct head_start *head_start);

/* Remembers the ids of a claimed job's frames, for later guesses. */
void head_start_learn(struct head_start *head_start, const struct lease *lease);
