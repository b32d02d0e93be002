#include "worker/confine/rlimits.h"

#include "base/clock.h"
#include "base/io.h"
#include "worker/confine/filter.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* Room for a job's frames and its own files. It also bounds what pipes can hold outside RLIMIT_AS. */
    OPEN_FILES = 512,
    /* RLIMIT_CPU counts whole seconds: one for rounding up, and one for the supervisor to act first. */
    CPU_SLACK_S = 2,
};

static int statm = -1;
static bool left_to_supervisor;

int rlimits_open_statm(struct error *err) {
    statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    return statm < 0 ? fail_errno(err, "cannot open /proc/self/statm") : statm;
}

int rlimits_change(int resource, const struct rlimit *wanted, struct rlimit *ret_old) {
    return syscall(SYS_prlimit64, 0L, (long)resource, wanted, ret_old, FILTER_LIMIT_PASS) < 0 ? -errno : 0;
}

static rlim_t at_most(double wanted, rlim_t most) {
    return wanted < (double)most ? (rlim_t)wanted : most;
}

/* Where the worker was started under a lower limit, that one stays. */
static int lower(int resource, double soft, double hard) {
    struct rlimit old;
    int result = rlimits_change(resource, NULL, &old);
    if (result < 0)
        return result;
    return rlimits_change(resource,
                          &(struct rlimit){at_most(soft, old.rlim_max), at_most(hard, old.rlim_max)}, NULL);
}

int rlimits_leave_to_supervisor(struct error *err) {
    close_fd(&statm);
    left_to_supervisor = true;
    return 0;
}

static int set(int resource, const char *name, double soft, double hard, struct error *err) {
    int result = lower(resource, soft, hard);
    return result < 0 ? fail(err, -result, "cannot set %s: %s", name, strerror(-result)) : 0;
}

static int64_t limit_memory_and_cpu(const struct limits *limits, struct error *err) {
    char pages[128] = {0};
    ssize_t got = read(statm, pages, sizeof pages - 1);
    close_fd(&statm);
    if (got <= 0)
        return fail_errno(err, "cannot read the size of the cell's address space");

    char *rest;
    int64_t mapped = strtoll(pages, &rest, 10), resident = strtoll(rest, &rest, 10),
            shared = strtoll(rest, NULL, 10);
    double memory = (double)mapped * getpagesize() + limits->of[LIMIT_MEMORY_MB] * BYTES_PER_MB;
    double cpu =
        (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_S + limits->of[LIMIT_CPU_S] + CPU_SLACK_S;
    int result = set(RLIMIT_AS, "RLIMIT_AS", memory, memory, err);
    if (result == 0) /* SIGXCPU can be caught; the hard limit is a SIGKILL */
        result = set(RLIMIT_CPU, "RLIMIT_CPU", cpu, cpu + 1, err);
    return result < 0 ? result : (resident - shared) * getpagesize();
}

int64_t rlimits_set(const struct limits *limits, double file_mb, struct error *err) {
    int result = set(RLIMIT_FSIZE, "RLIMIT_FSIZE", file_mb * BYTES_PER_MB, file_mb * BYTES_PER_MB, err);
    if (result == 0)
        result = set(RLIMIT_NOFILE, "RLIMIT_NOFILE", OPEN_FILES, OPEN_FILES, err);
    return result < 0 || left_to_supervisor ? result : limit_memory_and_cpu(limits, err);
}
