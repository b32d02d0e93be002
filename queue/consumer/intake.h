/* Reading new messages. Each moves from `in` to `triage`, and leaves that only by being admitted. So after
 * any failure the worker can forget a message: a sweep of `triage`, by any worker, finds it again. */
#pragma once

#include "queue/consumer/overtaking.h"

struct intake {
    struct core *core;
    struct admission admission;
    struct overtaking overtaking;
    struct link *link; /* NULL once it has stopped. */
    bool redis_full;

    bool reading; /* A batch is being moved or admitted, or `pause` is running. */
    struct timer pause;
    size_t batch;     /* How many messages to ask for at once when `in` is long. */
    size_t awaited;   /* How many answers of this batch are still to come. */
    struct buf moved; /* The batch so far, as an array of struct buf. */

    bool sweeping;
    bool sweep_due;
    int64_t oversized_count; /* The counter `oversized` just before this sweep, or -1 if it was not read. */
};

void intake_start(struct intake *intake, struct admission admission);
void intake_stop(struct intake *intake);

/* Starts a read, and a sweep that is due, unless they are under way. */
void intake_advance(struct intake *intake);

/* Has all that is in `triage` admitted soon, whichever worker moved it there. */
void intake_sweep(struct intake *intake);
