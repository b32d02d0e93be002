#include "worker/supervisor/host.h"

#include "base/clock.h"
#include "worker/supervisor/host_fault.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LONGEST_FILE = 64 << 10,
    WORKER_TASKS = 8,   /* the supervisor and its zygotes */
    TASKS_PER_SLOT = 4, /* two spares, a cell that is exiting, and a thread of the supervisor */
    FEWEST_THREADS = 4,
    SPARE_DESCRIPTORS = 16,         /* enough to fork a cell and to fetch a frame */
    DESCRIPTORS_PER_CHECKPOINT = 4, /* its socket and status file, and its family's listener and folder */
};

#define CHECKPOINTS_SHARE 0.125 /* of pids.max */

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

/* The tightest limit from this process's cgroup up to the root. `controller` names a hierarchy of cgroup
 * version 1, and is "" for version 2. */
static double tightest_limit(const char *controller, const char *name) {
    CLEANUP(buf_free) struct buf text = {0};
    read_file("/proc/self/cgroup", LONGEST_FILE, &text);
    CLEANUP(free_pointer) char *label = xasprintf(":%s:", controller);
    const char *line = strstr(buf_str(&text), label), *path = line ? line + strlen(label) : "";
    CLEANUP(free_pointer) char *folder = xasprintf("/%s%.*s", controller, (int)strcspn(path, "\n"), path);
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
    return (int)fmax(1, ceil(fmin(cores, tightest_limit("", "cpu.max"))));
}

uint64_t host_memory_bytes(void) {
    double bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (uint64_t)fmin(
        bytes, fmin(tightest_limit("", "memory.max"), read_limit("/memory", "memory.limit_in_bytes")));
}

static double most_tasks(void) {
    return fmin(tightest_limit("", "pids.max"), tightest_limit("pids", "pids.max"));
}

int64_t host_threads_per_slot(int slots) {
    double tasks = most_tasks() * (1 - CHECKPOINTS_SHARE);
    return isfinite(tasks) ? (int64_t)fmax(FEWEST_THREADS, (tasks - WORKER_TASKS) / slots - TASKS_PER_SLOT)
                           : 0;
}

int64_t host_most_checkpoints(void) {
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    double by_descriptors = (double)files.rlim_cur / 2 / DESCRIPTORS_PER_CHECKPOINT;
    return (int64_t)fmin(fmin(by_descriptors, most_tasks() * CHECKPOINTS_SHARE), INT32_MAX);
}

static int64_t scratch_full_ns = -1;

struct disk_space host_scratch_space(const char *path) {
    struct disk_space disk = disk_space_at(path);
    if (disk.free < HOST_LEAST_FREE_BYTES)
        scratch_full_ns = now_ns();
    return disk;
}

bool host_scratch_was_full(int64_t since_ns) {
    return scratch_full_ns >= since_ns;
}

static void *do_nothing(void *argument) {
    return NULL;
}

int host_try_thread(struct error *err) {
    pthread_t thread;
    int code = pthread_create(&thread, NULL, do_nothing, NULL);
    if (code != 0)
        return fail(err, code, "the worker cannot start a process or a thread (%s); raise its pids.max",
                    strerror(code));
    pthread_join(thread, NULL);
    return 0;
}

int host_try_descriptors(struct error *err) {
    int fds[SPARE_DESCRIPTORS], count = 0, result = 0;
    while (count < SPARE_DESCRIPTORS && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    if (count < SPARE_DESCRIPTORS)
        result = fail_errno(err, "the worker has run out of file descriptors; raise its limit of open files");
    while (count > 0)
        close(fds[--count]);
    return result;
}
