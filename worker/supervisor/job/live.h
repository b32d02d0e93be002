/* Publishes what a `live` job prints while it runs.
 *
 * The text goes out in order and at a bounded rate, so a flood falls behind and nothing is skipped. Whatever
 * is not out when the job ends reaches its readers with the reply. */
#pragma once

#include "base/loop.h"
#include "queue/consumer.h"
#include "worker/supervisor/job/cell_runner.h"

/* Starts as {0}. */
struct live {
    struct consumer *consumer;
    struct lease *lease; /* NULL unless a `live` job has started. */
    const struct cell_runner *runner;
    struct timer timer;
    size_t taken[2];   /* How many bytes of stdout and of stderr are out. */
    size_t offsets[2]; /* The same, counted after bytes that are not UTF-8 were replaced. */
};

/* Follows what `runner` runs, until live_finish. It does nothing unless the job is `live`. */
void live_start(struct live *live, struct consumer *consumer, struct lease *lease,
                const struct cell_runner *runner);

/* Publishes the job's last text, from its outcome. */
void live_finish(struct live *live, const struct outcome *outcome);

void live_clear(struct live *live);
