#include "worker/supervisor/job/resources.h"

#include "worker/supervisor/host.h"

#include <inttypes.h>

enum stop_reason resources_check_usage(struct usage usage, const struct assignment *assignment,
                                       const struct report *report, struct error *detail) {
    if (assignment->threads > 0 && usage.threads > assignment->threads) {
        error_set(detail, "%" PRId64, assignment->threads);
        return STOP_THREADS;
    }
    double grown_mb = (double)(usage.private_bytes - report->private_bytes) / BYTES_PER_MB;
    detail->text[0] = '\0';
    return report->private_bytes > 0 && grown_mb > assignment->limits.of[LIMIT_MEMORY_MB] ? STOP_MEMORY
                                                                                          : STOP_NONE;
}

static struct tree_size scratch_cap(const struct policy *policy) {
    return (struct tree_size){(uint64_t)(policy->scratch_mb * BYTES_PER_MB), (uint64_t)policy->scratch_files};
}

enum stop_reason resources_check_scratch(const struct cell *cell, const struct policy *policy, bool mapped,
                                         struct error *detail) {
    struct tree_size cap = scratch_cap(policy), size = cell_scratch_size(cell, cap, mapped);
    if (size.bytes > cap.bytes)
        error_set(detail, "%g MB", policy->scratch_mb);
    else if (size.entries > cap.entries)
        error_set(detail, "%" PRIu64 " files, at most 32 folders deep", cap.entries);
    else
        return STOP_NONE;
    return STOP_SCRATCH;
}

enum stop_reason resources_check_disk(const struct cell *cell, const struct policy *policy,
                                      int64_t started_ns, struct host_fault *fault, struct error *detail) {
    struct disk_space disk = host_scratch_space(cell->scratch);
    if (!host_scratch_was_full(started_ns))
        return STOP_NONE;
    /* A job is owed its policy's cap, or half of a disk that is too small for that. */
    struct tree_size cap = scratch_cap(policy);
    uint64_t owed = cap.bytes < disk.total / 2 ? cap.bytes : disk.total / 2;
    uint64_t used = cell_scratch_size(cell, cap, true).bytes;
    if (used >= owed) {
        error_set(detail, "%.1f MB, which filled the worker's disk", (double)used / BYTES_PER_MB);
        return STOP_SCRATCH;
    }
    fault->scratch_bytes = owed;
    error_set(&fault->why, "the scratch disk is full: a job failed with %.1f MB in its folder",
              (double)used / BYTES_PER_MB);
    return STOP_NONE;
}
