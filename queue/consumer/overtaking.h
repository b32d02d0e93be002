/* Priorities and turns apply only to admitted jobs, and admitting a long line of messages takes seconds.
 * Reading it is much quicker. So while the line is long, one worker previews it, and admits out of turn the
 * `high` jobs and the first few jobs of each run. Jobs of one run and priority keep their order.
 *
 * Messages stay in `in` until they are admitted, so all that is kept here may be forgotten at any time. */
#pragma once

#include "queue/consumer/admission.h"

enum {
    PRIORITY_COUNT = PRIORITY_LOW + 1,
    RUNS_TRACKED = 256,
};

/* Numbers are those of queue/lua/lib/arrivals.lua. */
struct previewed_run {
    char name[JOB_MAX_NAME + 1];
    size_t chosen;      /* How many of its messages are about to overtake. */
    int64_t left_until; /* Some of its messages with numbers below this were left in the line. */
};

struct chosen_message {
    TAILQ_ENTRY(chosen_message) entry;
    struct buf bytes;
    struct previewed_run *run;
};

/* What the preview has found of one priority. */
struct previewed {
    struct previewed_run runs[RUNS_TRACKED];
    size_t run_count;
    int64_t
        untracked_until; /* Messages with numbers below this were left in the line because `runs` was full. */
    TAILQ_HEAD(, chosen_message) chosen;
};

struct overtaking {
    const struct admission *admission;
    bool busy;      /* A call is in flight. */
    bool caught_up; /* The last page reached the end of the line. */
    int64_t oldest; /* The number of the oldest message in `in`, as of the last page. */
    int64_t next;   /* The number of the first message that has not been previewed. */
    size_t chosen_bytes;
    struct previewed priorities[PRIORITY_COUNT];
};

void overtaking_init(struct overtaking *overtaking, const struct admission *admission);

/* Call this whenever the length of `in` is known. */
void overtaking_advance(struct overtaking *overtaking, int64_t line_length);

/* Frees the messages that it holds, and makes the next preview start from the oldest. */
void overtaking_forget(struct overtaking *overtaking);
