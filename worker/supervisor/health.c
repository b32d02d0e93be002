#include "worker/supervisor/health.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/log.h"
#include "schemas/limits.h"
#include "worker/supervisor/host.h"

#include <stdlib.h>
#include <string.h>

enum {
    CHECK_EVERY_MS = 500,
    /* For this long the host must have the room that the job needed. After that any room will do, so that one
     * large job cannot keep a worker from all the small ones. */
    JOB_NEEDS_COUNT_MS = 30 * 1000,
    MOST_REQUEUES = 5,
    /* More than all the slots can put back in that many faults. */
    REMEMBERED_REQUEUES = 8192,
};

struct health {
    struct loop *loop;
    struct health_options options;
    struct host_fault fault;
    int64_t noted_ms;
    struct timer timer;
    uint64_t requeues[REMEMBERED_REQUEUES]; /* a ring of the jobs' fingerprints */
    size_t requeue_count;
};

static int check_scratch(const struct health *health, uint64_t needed, struct error *err) {
    const char *path = health->options.scratch_parent;
    if (host_scratch_space(path).free >= needed)
        return 0;
    /* Spilled frames share this disk, and nothing else evicts them while no job is claimed. */
    cache_free_disk(health->options.cache, needed);
    uint64_t free_bytes = disk_space_at(path).free;
    if (free_bytes >= needed)
        return 0;
    return fail(err, ENOSPC, "the scratch disk is full: %s has room for %.1f MB, and needs %.1f MB", path,
                (double)free_bytes / BYTES_PER_MB, (double)needed / BYTES_PER_MB);
}

static uint64_t room_needed(const struct health *health, uint64_t by_job) {
    bool counts = now_ms() - health->noted_ms < JOB_NEEDS_COUNT_MS;
    return counts && by_job > HOST_LEAST_FREE_BYTES ? by_job : HOST_LEAST_FREE_BYTES;
}

/* The checks that cost more than one system call run only to see whether a fault has cleared. */
static int check_host(const struct health *health, struct error *err) {
    const struct host_fault *fault = &health->fault;
    if (check_scratch(health, room_needed(health, fault->scratch_bytes), err) < 0)
        return -ENOSPC;
    if (host_fault_is_set(fault) &&
        (host_try_descriptors(err) < 0 || host_try_thread(err) < 0 ||
         cache_check_room(health->options.cache, room_needed(health, fault->cache_bytes), err) < 0))
        return -EAGAIN;
    const char *failure = pools_failure(health->options.pools);
    return failure ? fail(err, ECHILD, "%s", failure) : 0;
}

static void set_fault(struct health *health, const struct host_fault *fault) {
    bool was_set = host_fault_is_set(&health->fault);
    health->fault = *fault;
    if (was_set == host_fault_is_set(fault))
        return;
    if (was_set)
        log_event(LOG_INFO, "host.recovered", "the fault has cleared, and the worker takes jobs again");
    else
        log_event(LOG_ERROR, "host.fault", "%s; the worker takes no jobs until that clears", fault->why.text);
    health->options.changed(health->options.context);
}

static void check(void *context) {
    struct health *health = context;
    struct host_fault fault = health->fault;
    if (check_host(health, &fault.why) == 0)
        fault = (struct host_fault){0};
    timer_start(&health->timer, health->loop, CHECK_EVERY_MS, check, health);
    set_fault(health, &fault);
}

struct health *health_new(struct loop *loop, const struct health_options *options) {
    struct health *health = xcalloc(1, sizeof *health);
    health->loop = loop;
    health->options = *options;
    timer_start(&health->timer, loop, 0, check, health);
    return health;
}

void health_free(struct health *health) {
    if (health)
        timer_stop(&health->timer);
    free(health);
}

const char *health_fault(const struct health *health) {
    return host_fault_is_set(&health->fault) ? health->fault.why.text : NULL;
}

static uint64_t fingerprint_of(const struct job *job) {
    CLEANUP(free_pointer) char *name = xasprintf("%s:%s", job->run, job->id);
    struct hash hash = hash_of(span_of(name));
    char digits[17] = "";
    memcpy(digits, hash.text + strlen(HASH_PREFIX), sizeof digits - 1);
    return strtoull(digits, NULL, 16);
}

bool health_note_fault(struct health *health, const struct host_fault *fault, const struct job *job) {
    uint64_t fingerprint = fingerprint_of(job);
    int times = 0;
    for (size_t i = 0; i < REMEMBERED_REQUEUES; i++)
        times += health->requeues[i] == fingerprint;
    if (times >= MOST_REQUEUES)
        return false;
    health->requeues[health->requeue_count++ % REMEMBERED_REQUEUES] = fingerprint;
    health->noted_ms = now_ms();
    timer_start(&health->timer, health->loop, CHECK_EVERY_MS, check, health);
    set_fault(health, fault);
    return true;
}
