/* A worker's /metrics, /healthz and /readyz. They are served from its event loop, so an answer shows that the
 * loop still turns. */
#pragma once

#include "base/http.h"
#include "queue/consumer.h"
#include "worker/frames/cache.h"
#include "worker/supervisor/chains/checkpoints.h"

struct monitor;

/* How the worker stands at the time of a request. */
struct vitals {
    const char *hindrance; /* why it takes no jobs, or NULL */
    int slots;
    int busy;
    struct consumer_state queue;
    struct cache *cache;
    struct checkpoints_stats checkpoints;
};

struct monitor_options {
    const struct http_address *address;
    const char *queue;
    struct vitals (*vitals)(void *context);
    void *context;
};

int monitor_new(struct loop *loop, const struct monitor_options *options, struct monitor **ret,
                struct error *err);

/* Counts a job that this worker has run. Like monitor_free, it does nothing with a NULL `monitor`. */
void monitor_count(struct monitor *monitor, const struct lease *lease, const struct outcome *outcome);
void monitor_free(struct monitor *monitor);
