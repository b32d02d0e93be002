/* A worker: it fills its slots from the queue until it is told to stop. */
#pragma once

#include "base/http.h"
#include "queue/redis/endpoint.h"
#include "worker/policies/policy.h"

struct supervisor_options {
    const struct endpoint *endpoint;
    const char *queue;
    const struct policy_set *policies;
    int slots;
    int64_t lease_ms;
    int64_t grace_ms; /* how long running jobs may go on after SIGTERM */
    int64_t dead_letter_cap;
    int landlock_abi;
    bool huge_pages;
    bool no_tuning; /* zygotes skip every measure of their tuning */
    const char *cache_parent;
    uint64_t cache_cap;
    int64_t checkpoint_cap; /* in bytes */
    int64_t most_checkpoints;
    const char *scratch_parent;
    const char *config_path;  /* NULL where there is none */
    struct http_address http; /* for metrics and health checks; its `text` is NULL where there is none */
};

/* Returns 0 once it has drained. On a failure, threads may still be using `options`: leave with _exit. */
int supervisor_run(const struct supervisor_options *options, struct error *err);
