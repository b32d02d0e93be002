/* Publishes what a `live` job prints while it runs.
 *
 * The text goes out in order and at a bounded rate, so a flood falls behind and nothing is skipped. Whatever
 * is not out when the job ends reaches its readers with the reply. */
#pragma once

#include "base/loop.h"
#include "schemas/reply.h"

struct slot;

/* Starts as {0}. */
struct live {
    struct timer timer;
    size_t taken[2];   /* How many bytes of stdout and of stderr are out. */
    size_t offsets[2]; /* The same, counted after bytes that are not UTF-8 were replaced. */
};

/* These two do nothing unless the slot's job is `live`. The second takes the job's last text from the slot's
 * outcome. */
void live_start(struct slot *slot);
void live_finish(struct slot *slot);

void live_clear(struct live *live);
