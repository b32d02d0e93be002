/* Whether the host can run jobs. A fault begins when a job meets it or a periodic check finds it, and lasts
 * until a check passes. */
#pragma once

#include "schemas/job.h"
#include "worker/frames/cache.h"
#include "worker/supervisor/host_fault.h"
#include "worker/supervisor/process/pools.h"

struct health;

/* All that it points at must outlive the health. */
struct health_options {
    const char *scratch_parent;
    struct cache *cache;
    const struct pools *pools;
    void (*changed)(void *context); /* A fault began or cleared. */
    void *context;
};

/* The first check runs from the loop. */
struct health *health_new(struct loop *loop, const struct health_options *options);
void health_free(struct health *health);

/* What is wrong with the host, or NULL. */
const char *health_fault(const struct health *health);

/* Records a fault that `job` met, and says whether to put the job back. It says no once this worker has put
 * the same job back several times, since the job is then likely to be the cause. */
bool health_note_fault(struct health *health, const struct host_fault *fault, const struct job *job);
