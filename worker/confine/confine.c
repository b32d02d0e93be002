#include "worker/confine/confine.h"

#include "base/io.h"
#include "worker/confine/chain.h"
#include "worker/confine/filter.h"
#include "worker/confine/landlock.h"
#include "worker/confine/redirect.h"
#include "worker/confine/refusals.h"
#include "worker/confine/rlimits.h"
#include "worker/messages.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CALL_CLOSE_RANGE = 436, /* on every architecture; older headers lack it */
};

struct step {
    const char *name;
    int (*take)(struct error *err);
};

static pid_t supervisor;
static int own_files[2]; /* descriptors, in rising order */

/* Nothing can bring them back: only exec could, and both no_new_privs and the filter are in its way. */
static int drop_capabilities(struct error *err) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) < 0 ? fail_errno(err, "capset") : 0;
}

/* Cells must be dumpable (see show_to_supervisor), so their dumps are prevented in two other ways. A limit of
 * one byte stops a dump to a file, and unlike 0 it also stops one that core_pattern pipes to a program. Where
 * a dump is made anyway, the empty filter keeps all memory out of it. */
static int forbid_core_dumps(struct error *err) {
    CLEANUP(close_fd) int filter = open("/proc/self/coredump_filter", O_WRONLY | O_CLOEXEC);
    if (filter < 0 ? errno != ENOENT : write_all(filter, span_of("0")) < 0)
        return fail_errno(err, "cannot write /proc/self/coredump_filter");
    struct rlimit inherited = {0};
    getrlimit(RLIMIT_CORE, &inherited);
    rlim_t bytes = inherited.rlim_max > 0 ? 1 : 0;
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){bytes, bytes}) < 0)
        return fail_errno(err, "setrlimit");
    return prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) < 0 ? fail_errno(err, "prctl") : 0;
}

/* The supervisor finds a job's deleted files in /proc, which lists them only for a dumpable process. The
 * filter has no rule that would let the job undo this. */
static int show_to_supervisor(struct error *err) {
    return prctl(PR_SET_DUMPABLE, 1L, 0L, 0L, 0L) < 0 ? fail_errno(err, "prctl") : 0;
}

static int forbid_new_privileges(struct error *err) {
    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ? fail_errno(err, "prctl") : 0;
}

static int die_with_supervisor(struct error *err) {
    if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L) < 0)
        return fail_errno(err, "prctl");
    /* Had it died since the fork, no signal would ever come. */
    return getppid() == supervisor ? 0 : fail(err, ESRCH, "the supervisor is gone");
}

static int open_own_files(struct error *err) {
    own_files[0] = landlock_open_maps(err);
    own_files[1] = own_files[0] < 0 ? own_files[0] : rlimits_open_statm(err);
    return own_files[1];
}

static bool close_between(int first, int last) {
    return first > last || syscall(CALL_CLOSE_RANGE, first, last, 0) == 0;
}

static int close_inherited(struct error *err) {
    bool closed = close_between(CELL_SOCKET_FD + 1, own_files[0] - 1) &&
                  close_between(own_files[0] + 1, own_files[1] - 1) &&
                  close_between(own_files[1] + 1, INT_MAX);
    return closed ? 0 : fail_errno(err, "close_range, which needs Linux 5.9");
}

static int load_long_filter(struct error *err) {
    redirect_prepare();
    return filter_prepare(redirect_calls(), err);
}

/* So that the supervisor can kill a whole family, even a process of which it was never told. */
static int lead_process_group(struct error *err) {
    return setpgid(0, 0) < 0 ? fail_errno(err, "setpgid") : 0;
}

/* That file is the first cell's alone. Each cell of the family is handed its own. */
static int close_own_maps(struct error *err) {
    close_fd(&own_files[0]);
    return 0;
}

/* Cells inherit all of these. */
static const struct step zygote_steps[] = {
    {"capabilities", drop_capabilities},
    {"readable paths", landlock_check_reach},
    {"core dumps", forbid_core_dumps},
    {"no_new_privs", forbid_new_privileges}, /* seccomp and Landlock need it */
    {"seccomp", load_long_filter},           /* last: it forbids the calls above */
};

static const struct step cell_steps[] = {
    {"parent-death signal",
     die_with_supervisor}, /* a change of user would clear it; the filter allows none */
    {"dumpable", show_to_supervisor},
    {"its own /proc files", open_own_files}, /* Landlock hides /proc */
    {"Landlock", landlock_enter},            /* it needs descriptors that the zygote opened */
    {"descriptors", close_inherited},        /* there is no exec, so O_CLOEXEC does not help */
    {"refusals", refusals_enter},
};

/* A family's first cell takes these too. */
static const struct step chain_steps[] = {
    {"process group", lead_process_group},
    {"paths", redirect_enter},
    {"its own /proc files", close_own_maps},
    {"limits", rlimits_leave_to_supervisor},
};

static int take_steps(const struct step *steps, size_t count, struct error *err) {
    for (size_t i = 0; i < count; i++) {
        int result = steps[i].take(err);
        if (result < 0)
            return fail(err, -result, "confinement failed at %s: %s", steps[i].name, err->text);
    }
    return 0;
}

int confine_prepare(const struct confine_options *options, struct error *err) {
    supervisor = getppid();
    int result = landlock_prepare(options, err);
    if (result == 0)
        result = refusals_prepare(options, err);
    return result < 0 ? result : take_steps(zygote_steps, COUNT_OF(zygote_steps), err);
}

static int confine_in(const char *folder, struct error *err) {
    if (chdir(folder) < 0)
        return fail_errno(err, "cannot enter the scratch folder %s", folder);
    return take_steps(cell_steps, COUNT_OF(cell_steps), err);
}

/* The filter comes last in both kinds of cell, because it forbids Landlock's calls. */
int confine_cell(const char *scratch, struct error *err) {
    int result = confine_in(scratch, err);
    return result < 0 ? result : take_steps(&(struct step){"seccomp", filter_enter}, 1, err);
}

int confine_chain_cell(const char *family_folder, bool may_fork, int *ret_listener, struct error *err) {
    int result = confine_in(family_folder, err);
    if (result == 0)
        result = take_steps(chain_steps, COUNT_OF(chain_steps), err);
    return result < 0 ? result : filter_enter_chain(may_fork, ret_listener, err);
}

int confine_announce(int64_t ticket, struct error *err) {
    /* The call with the ticket takes effect only after the supervisor has answered. By then the supervisor
     * may have stopped this process and died, so the request is first made without a ticket. */
    if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L) < 0)
        return fail_errno(err, "a fork cannot ask to die with the supervisor");
    /* The supervisor answers this call, so it was still alive. If it were not, the call would fail. */
    while (prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, (long)ticket) < 0)
        if (errno != EINTR)
            return fail_errno(err, "the supervisor did not accept a fork");
    return 0;
}
