#include "worker/supervisor/host.h"

#include "base/io.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_FILE = 64 << 10,
};

/* A file's number, divided by its second where it has two, as cpu.max does. "max" and -1 mean no limit. */
static double read_limit(const char *folder, const char *name) {
    CLEANUP(free_pointer) char *path = xasprintf("/sys/fs/cgroup%s/%s", folder, name);
    CLEANUP(buf_free) struct buf text = {0};
    if (read_file(path, LONGEST_FILE, &text) < 0)
        return INFINITY;
    char *rest;
    double limit = strtod(buf_str(&text), &rest), per = strtod(rest, NULL);
    return limit <= 0 ? INFINITY : per > 0 ? limit / per : limit;
}

/* The tightest limit from this process's cgroup (version 2) up to the root. */
static double tightest_limit(const char *name) {
    CLEANUP(buf_free) struct buf text = {0};
    read_file("/proc/self/cgroup", LONGEST_FILE, &text);
    const char *line = strstr(buf_str(&text), "0::");
    CLEANUP(free_pointer)
    char *folder = span_dup(line ? span_at(line + 3, strcspn(line + 3, "\n")) : span_of(""));
    double limit = read_limit(folder, name);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        limit = fmin(limit, read_limit(folder, name));
    }
    return limit;
}

int host_cores(void) {
    cpu_set_t set;
    double cores =
        sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : (double)sysconf(_SC_NPROCESSORS_ONLN);
    double quota = read_limit("/cpu", "cpu.cfs_quota_us"), period = read_limit("/cpu", "cpu.cfs_period_us");
    if (isfinite(quota) && isfinite(period))
        cores = fmin(cores, quota / period);
    return (int)fmax(1, ceil(fmin(cores, tightest_limit("cpu.max"))));
}

uint64_t host_memory_bytes(void) {
    double bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (uint64_t)fmin(bytes,
                          fmin(tightest_limit("memory.max"), read_limit("/memory", "memory.limit_in_bytes")));
}
