#include "worker/confine/filter.h"

#include "base/io.h"
#include "worker/confine/chain.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    NEW_NAMESPACES = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                     CLONE_NEWPID | CLONE_NEWNET,
    /* A thread with a descriptor table of its own would have a fresh RLIMIT_NOFILE to spend. */
    THREAD = CLONE_THREAD | CLONE_FILES,
    SOCKET_TYPE_BITS = 0xF,
    /* Stands for the cell's pid in the short filter until there is a cell. No real pid is this large. */
    OWN_PID = 0x7E1F7E1F,
};

struct row {
    const char *calls;
    struct scmp_arg_cmp when[2]; /* all of those given must hold */
};

/* clang-format off */
#define IS(arg, value) {(arg), SCMP_CMP_EQ, (value), 0}
#define IS_NOT(arg, value) {(arg), SCMP_CMP_NE, (value), 0}
#define BITS(arg, mask, value) {(arg), SCMP_CMP_MASKED_EQ, (mask), (value)}
/* clang-format on */

static const struct row allowed[] = {
    /* Descriptors that it holds already. */
    {"read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek"},
    {"close close_range dup dup2 dup3 fstat fstatfs getdents getdents64"},
    {"ftruncate fsync fdatasync fadvise64 sendfile copy_file_range"},
    {"fallocate", {IS(1, 0)}}, /* other modes take space past RLIMIT_FSIZE */
    {"fcntl", {IS(1, F_DUPFD)}},
    {"fcntl", {IS(1, F_DUPFD_CLOEXEC)}},
    {"fcntl", {IS(1, F_GETFD)}},
    {"fcntl", {IS(1, F_SETFD)}},
    {"fcntl", {IS(1, F_GETFL)}},
    {"fcntl", {IS(1, F_SETFL)}},
    {"fcntl", {IS(1, F_GETLK)}},
    {"ioctl", {IS(1, TCGETS)}}, /* isatty */
    {"ioctl", {IS(1, FIONBIO)}},
    {"ioctl", {IS(1, FIONREAD)}},
    {"ioctl", {IS(1, FIOCLEX)}},
    {"ioctl", {IS(1, FIONCLEX)}},

    /* Paths, which Landlock judges. Before ABI 3 it overlooks O_TRUNC on a file that is not opened for
     * writing, and it never looks at access mode 3, which neither reads nor writes. */
    {"open", {BITS(1, O_ACCMODE | O_TRUNC, O_RDONLY)}},
    {"open", {BITS(1, O_ACCMODE, O_WRONLY)}},
    {"open", {BITS(1, O_ACCMODE, O_RDWR)}},
    {"openat", {BITS(2, O_ACCMODE | O_TRUNC, O_RDONLY)}},
    {"openat", {BITS(2, O_ACCMODE, O_WRONLY)}},
    {"openat", {BITS(2, O_ACCMODE, O_RDWR)}},
    {"creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2"},
    /* Paths, which Landlock does not judge. Imports cannot do without these, and they change nothing. */
    {"stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat"},
    {"getcwd chdir fchdir umask"},

    /* Memory, under RLIMIT_AS. Shared anonymous pages would outlive their mapping, and so escape it. */
    {"mmap", {BITS(3, MAP_ANONYMOUS, 0)}},
    {"mmap", {BITS(3, MAP_SHARED, 0)}},
    {"brk munmap mremap mprotect madvise msync mincore"},

    /* Threads, and for the zygote, cells. */
    {"clone", {BITS(0, THREAD | NEW_NAMESPACES, THREAD)}},
    {"clone", {BITS(0, CLONE_PARENT | CLONE_THREAD | NEW_NAMESPACES, CLONE_PARENT)}},
    {"futex set_robust_list set_tid_address rseq membarrier sched_yield exit exit_group"},
    {"wait4 waitid"}, /* it has no children, and is told so */
    {"prctl", {IS(0, PR_SET_NAME)}},
    {"prctl", {IS(0, PR_GET_NAME)}},

    /* Signals. The short filter narrows the targets. SIGSYS must stay handled and unblocked. */
    {"kill tgkill rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack restart_syscall"},
    {"rt_sigaction", {IS_NOT(0, SIGSYS)}},
    {"rt_sigaction", {IS(1, 0)}},
    {"rt_sigprocmask", {IS(0, SIG_UNBLOCK)}},
    {"rt_sigprocmask", {IS(1, 0)}},

    /* Clocks and waiting. */
    {"clock_gettime clock_getres gettimeofday time times nanosleep clock_nanosleep pause"},
    {"alarm getitimer setitimer timer_create timer_settime timer_gettime timer_delete"},
    {"poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2 pipe pipe2"},

    /* Its socket to the supervisor, and asyncio's to itself. A datagram pair could send to any address. */
    {"sendto sendmsg recvfrom recvmsg shutdown getsockname getpeername getsockopt"},
    {"socketpair", {IS(0, AF_UNIX), BITS(1, SOCKET_TYPE_BITS, SOCK_STREAM)}},

    /* Facts about itself and the machine. */
    {"getpid getppid gettid getpgrp getuid geteuid getgid getegid getresuid getresgid getgroups capget"},
    {"uname sysinfo getrusage getrandom getcpu getrlimit getpriority"},
    {"sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_min sched_get_priority_max"},
    {"prlimit64", {IS(0, 0), IS(2, 0)}},

    /* Giving something up. */
    {"prlimit64", {IS(0, 0), IS(4, FILTER_LIMIT_PASS)}},
    {"setpriority", {IS(0, PRIO_PROCESS), IS(1, 0)}},
    {"prctl", {IS(0, PR_SET_PDEATHSIG), IS(1, SIGKILL)}},
    {"prctl", {IS(0, PR_SET_DUMPABLE), IS(1, 1)}},
    {"setpgid", {IS(0, 0), IS(1, 0)}}, /* for a family's first cell; the short filters take it away */
    {"seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self"},
};

static const struct row taken_from_cells[] = {
    {"clone", {BITS(0, CLONE_THREAD, 0)}},
    {"kill tgkill", {IS_NOT(0, OWN_PID)}},
    /* Filters and rulesets are kernel memory that no rlimit counts. */
    {"seccomp landlock_create_ruleset"},
    {"setpgid"},
};

/* A chain cell's forks have other pids and other limits, so it has two short filters of its own. This one
 * stops calls for its SIGSYS handler, as it does those that take a path. */
static const struct row taken_from_chain_cells[] = {
    {"kill tgkill", {IS_NOT(5, FILTER_SIGNAL_PASS)}},
    /* Only the soft limits are a step's own, and a process could raise those. */
    {"prlimit64", {BITS(1, UINT32_MAX, RLIMIT_AS), IS_NOT(2, 0)}},
    {"prlimit64", {BITS(1, UINT32_MAX, RLIMIT_CPU), IS_NOT(2, 0)}},
    {"setpgid"},
};

/* And this one asks the supervisor, which answers in supervisor/chains/family.c. */
static const struct row left_to_supervisor[] = {
    {"clone", {BITS(0, CLONE_THREAD, 0)}},
    {"kill tgkill"},
    {"prctl", {IS(0, PR_SET_PDEATHSIG), IS_NOT(CONFINE_TICKET_ARGUMENT, 0)}},
    {"seccomp landlock_create_ruleset"},
};

/* Each is an array of struct sock_filter. The last is empty where the kernel or libseccomp has no listeners.
 */
static struct buf short_filter, chain_filter, asking_filter;

int filter_each_call(const char *names, int (*each)(int number, const char *name, const void *context),
                     const void *context) {
    CLEANUP(free_pointer) char *copy = xstrdup(names);
    char *rest = copy;
    for (const char *name; (name = strsep(&rest, " "));) {
        int number = seccomp_syscall_resolve_name(name);
        int result = number < 0 ? 0 : each(number, name, context);
        if (result < 0)
            return result;
    }
    return 0;
}

struct addition {
    scmp_filter_ctx filter;
    uint32_t action;
    const struct row *row;
};

static int add_call(int number, const char *name, const void *context) {
    const struct addition *addition = context;
    const struct scmp_arg_cmp *when = addition->row->when;
    unsigned count = (when[0].op != 0) + (when[1].op != 0);
    return seccomp_rule_add_array(addition->filter, addition->action, number, count, when);
}

static int export_filter(scmp_filter_ctx filter, struct buf *out) {
    CLEANUP(close_fd) int fd = memfd_create("filter", MFD_CLOEXEC);
    int result = fd < 0 ? -errno : seccomp_export_bpf(filter, fd);
    if (result < 0)
        return result;
    return lseek(fd, 0, SEEK_SET) < 0 ? -errno : read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), out);
}

static int compile(const struct row *rows, size_t count, uint32_t action, uint32_t otherwise,
                   struct buf *out) {
    scmp_filter_ctx filter = seccomp_init(otherwise);
    if (!filter)
        return -ENOSYS;
    /* A 64-bit process can make 32-bit calls too, under other numbers. */
    int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    for (size_t i = 0; result == 0 && i < count; i++)
        result = filter_each_call(rows[i].calls, add_call, &(struct addition){filter, action, &rows[i]});
    if (result == 0)
        result = export_filter(filter, out);
    seccomp_release(filter);
    return result;
}

static struct sock_fprog program_in(const struct buf *code) {
    return (struct sock_fprog){code->len / sizeof(struct sock_filter), (void *)code->data};
}

static int load(struct sock_fprog program, struct error *err) {
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0
               ? fail_errno(err, "the kernel refused the filter")
               : 0;
}

static int compile_for_chains(const char *redirected) {
    struct row rows[COUNT_OF(taken_from_chain_cells) + 1] = {{redirected, {IS_NOT(5, FILTER_PATH_PASS)}}};
    memcpy(rows + 1, taken_from_chain_cells, sizeof taken_from_chain_cells);
    if (compile(left_to_supervisor, COUNT_OF(left_to_supervisor), SCMP_ACT_NOTIFY, SCMP_ACT_ALLOW,
                &asking_filter) < 0)
        buf_free(&asking_filter);
    return compile(rows, COUNT_OF(rows), SCMP_ACT_TRAP, SCMP_ACT_ALLOW, &chain_filter);
}

int filter_prepare(const char *redirected, struct error *err) {
    CLEANUP(buf_free) struct buf long_filter = {0};
    int result = compile(allowed, COUNT_OF(allowed), SCMP_ACT_ALLOW, SCMP_ACT_TRAP, &long_filter);
    if (result == 0)
        result = compile(taken_from_cells, COUNT_OF(taken_from_cells), SCMP_ACT_TRAP, SCMP_ACT_ALLOW,
                         &short_filter);
    if (result == 0)
        result = compile_for_chains(redirected);
    if (result < 0)
        return fail(err, -result, "cannot compile the filter: %s", strerror(-result));
    return load(program_in(&long_filter), err);
}

int filter_enter(struct error *err) {
    struct sock_fprog program = program_in(&short_filter);
    /* A write to the zygote's heap would cost more than this copy. */
    struct sock_filter copy[program.len];
    program.filter = memcpy(copy, program.filter, short_filter.len);
    for (size_t i = 0; i < program.len; i++)
        if (program.filter[i].k == OWN_PID)
            program.filter[i].k = (uint32_t)getpid();
    return load(program, err);
}

int filter_enter_chain(bool may_fork, int *ret_listener, struct error *err) {
    int result = load(program_in(&chain_filter), err);
    if (result < 0)
        return result;
    /* This fails in a container whose runtime already listens, since a process can have only one listener. */
    struct sock_fprog asking = program_in(&asking_filter);
    *ret_listener = may_fork && asking.len > 0 ? (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                                              SECCOMP_FILTER_FLAG_NEW_LISTENER, &asking)
                                               : -1;
    return *ret_listener >= 0 ? 0 : filter_enter(err);
}
