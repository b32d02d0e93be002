#include "worker/confine/refusals.h"

#include "base/io.h"
#include "worker/confine/filter.h"
#include "worker/confine/redirect.h"
#include "worker/confine/rlimits.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    RAISED_BY_SECCOMP = 1, /* si_code SYS_SECCOMP, which glibc does not define */
    MOST_CALLS = 1024,
};

struct call {
    int number;
    const char *name;
    const struct refusal *refusal;
    long args[6];
    ucontext_t *context;
};

struct refusal {
    const char *calls;
    const char *rule; /* NULL: no event */
    int code;
    long (*answer)(const struct call *call); /* gives a result or -errno; `refuse` where NULL */
};

static struct call known[MOST_CALLS]; /* by number: the name and the refusal */
static void (*on_denial)(const char *rule, const char *call);
static char scratch[PATH_MAX]; /* "" in the zygote */

static void *pointer(long arg) {
    return (void *)arg;
}

static long result_of(long returned) {
    return returned == -1 ? -errno : returned;
}

static long refuse_as(const struct call *call, const char *rule) {
    if (rule && on_denial && scratch[0])
        on_denial(rule, call->name);
    return -call->refusal->code;
}

static long refuse(const struct call *call) {
    return refuse_as(call, call->refusal->rule);
}

/* A trap with SIGSYS blocked kills the process, and glibc and CPython block every signal around clone and
 * vfork. So the mask is changed here, without SIGSYS: returning from the handler installs the context's. */
static long change_signal_mask(const struct call *call) {
    uint64_t old, wanted;
    long how = call->args[0];
    if ((how != SIG_BLOCK && how != SIG_SETMASK) || call->args[3] != sizeof old)
        return refuse(call);
    memcpy(&old, &call->context->uc_sigmask, sizeof old);
    memcpy(&wanted, pointer(call->args[1]), sizeof wanted);
    wanted = (wanted | (how == SIG_BLOCK ? old : 0)) & ~(UINT64_C(1) << (SIGSYS - 1));
    memcpy(&call->context->uc_sigmask, &wanted, sizeof wanted);
    if (call->args[2])
        memcpy(pointer(call->args[2]), &old, sizeof old);
    return 0;
}

/* With no second process to share them with, private pages behave the same. */
static long map_privately(const struct call *call) {
    const long *args = call->args;
    long flags = (args[3] & ~(long)MAP_TYPE) | MAP_PRIVATE;
    return result_of(syscall(SYS_mmap, args[0], args[1], args[2], flags, args[4], args[5]));
}

/* glibc looks for nscd in this way at each getpwuid, which is not the job's doing. */
static long refuse_socket(const struct call *call) {
    bool is_nscd = call->args[0] == AF_UNIX && call->args[1] == (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK);
    return refuse_as(call, is_nscd ? NULL : call->refusal->rule);
}

/* Thread pools try to pin their own threads, and asyncio tries pidfd_open on its own process. Both carry on
 * where they cannot. */
static long refuse_quietly_on_self(const struct call *call) {
    bool is_own = call->args[0] == 0 || syscall(SYS_tgkill, getpid(), call->args[0], 0) == 0;
    return refuse_as(call, is_own ? NULL : call->refusal->rule);
}

/* A chain cell's filter cannot know its pid, so a signal to itself goes to the supervisor to be allowed. */
static long signal_self(const struct call *call) {
    const long *args = call->args;
    if (args[0] != getpid() || args[5] == FILTER_SIGNAL_PASS)
        return refuse(call);
    long result;
    do
        result = result_of(syscall(call->number, args[0], args[1], args[2], 0L, 0L, FILTER_SIGNAL_PASS));
    while (result == -EINTR);
    return result;
}

static long change_limit(const struct call *call) {
    const long *args = call->args;
    if (args[4] == FILTER_LIMIT_PASS) /* The call below was stopped too, as a chain cell's can be. */
        return -EPERM;
    if (args[0] != 0 && args[0] != getpid())
        return refuse(call);
    long result = rlimits_change((int)args[1], pointer(args[2]), pointer(args[3]));
    return result == -EPERM ? refuse(call) : result;
}

static bool is_in_scratch(int fd) {
    char link[32] = "/proc/self/fd/", target[PATH_MAX];
    size_t end = strlen(link), len = strlen(scratch);
    for (int rest = fd / 10; rest > 0; rest /= 10)
        end++;
    for (int rest = fd; link[end] != '/'; rest /= 10)
        link[end--] = (char)('0' + rest % 10);
    ssize_t got = readlink(link, target, sizeof target);
    return got >= (ssize_t)len && memcmp(target, scratch, len) == 0 &&
           ((size_t)got == len || target[len] == '/');
}

/* Landlock does not cover modes, owners, times or locks, so no such call may reach the kernel. But
 * shutil.copy and SQLite make them on the job's own files, where nobody else could see the effect: there they
 * succeed and do nothing. */
static long pretend_on_descriptor(const struct call *call) {
    int fd = (int)call->args[0];
    return fd < 0 ? -EBADF : is_in_scratch(fd) ? 0 : refuse(call);
}

static long pretend_under(const struct call *call, int folder, const char *path) {
    CLEANUP(close_fd) int fd = openat(folder, path, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : is_in_scratch(fd) ? 0 : refuse(call);
}

static long pretend_on_path(const struct call *call) {
    return pretend_under(call, AT_FDCWD, pointer(call->args[0]));
}

static long pretend_at(const struct call *call) {
    const char *path = pointer(call->args[1]);
    return path && *path ? pretend_under(call, (int)call->args[0], path) : pretend_on_descriptor(call);
}

static long control_descriptor(const struct call *call) {
    switch (call->args[1]) {
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return pretend_on_descriptor(call);
    case F_SETLEASE:
        return refuse(call);
    case F_SETOWN:
    case F_SETOWN_EX:
        return refuse_as(call, "signal");
    default:
        return -EINVAL;
    }
}

/* Landlock covers truncate only from ABI 3, and opening for writing always. */
static long truncate_by_opening(const struct call *call) {
    CLEANUP(close_fd) int fd = open(pointer(call->args[0]), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == EACCES ? refuse(call) : -errno;
    return result_of(ftruncate(fd, call->args[1]));
}

/* A call that is not listed gets ENOSYS and no event, as on an older kernel, so that libraries fall back:
 * clone3 to clone, openat2 to openat, memfd_create to a temporary file. */
static const struct refusal refusals[] = {
    {"socket", "network", EACCES, refuse_socket},
    {"socketpair connect bind listen accept accept4", "network", EACCES},

    {"clone fork vfork execve execveat", "process", EPERM},
    {"ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp", "process", EPERM},
    {"pidfd_open", "process", EPERM, refuse_quietly_on_self},
    {"setpriority ioprio_set setsid setpgid", "process", EPERM},
    {"sched_setaffinity sched_setparam sched_setscheduler sched_setattr", "process", EPERM,
     refuse_quietly_on_self},
    {"kill tgkill", "signal", EPERM, signal_self},
    {"tkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal", "signal", EPERM},

    {"open openat link linkat symlink symlinkat mknod mknodat", "file", EACCES},
    {"truncate", "file", EACCES, truncate_by_opening},
    {"chmod chown lchown utime utimes", "file", EPERM, pretend_on_path},
    {"fchmodat fchmodat2 fchownat futimesat utimensat", "file", EPERM, pretend_at},
    {"fchmod fchown flock", "file", EPERM, pretend_on_descriptor},
    {"fcntl", "file", EPERM, control_descriptor},
    {"setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", "file", EPERM},
    {"name_to_handle_at open_by_handle_at inotify_add_watch fanotify_init", "file", EPERM},

    {"prlimit64", "limit", EPERM, change_limit},
    {"setrlimit", "limit", EPERM},

    {"mount umount2 pivot_root chroot open_tree move_mount fsopen mount_setattr unshare setns", "syscall",
     EPERM},
    {"setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups capset", "syscall",
     EPERM},
    {"shmget shmat shmctl semget semop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink", "syscall",
     EPERM},
    {"io_uring_setup bpf perf_event_open userfaultfd add_key request_key keyctl", "syscall", EPERM},

    /* Libraries try these in passing, and expect these answers. */
    {"getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr fallocate", NULL, EOPNOTSUPP},
    {"ioctl", NULL, ENOTTY},
    {"prctl rt_sigaction", NULL, EINVAL},
    {"rt_sigprocmask", NULL, EINVAL, change_signal_mask},
    {"mmap", NULL, EINVAL, map_privately},
};

#if defined(__x86_64__)
#define REGISTERS(context) ((context)->uc_mcontext.gregs)
static const int argument_registers[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
static const int result_register = REG_RAX;
#elif defined(__aarch64__)
#define REGISTERS(context) ((context)->uc_mcontext.regs)
static const int argument_registers[] = {0, 1, 2, 3, 4, 5};
static const int result_register = 0;
#else
#error "paddock runs on x86-64 and aarch64"
#endif

static long answer(int number, ucontext_t *context) {
    if (number < 0 || number >= MOST_CALLS)
        return -ENOSYS;
    struct call call = known[number];
    call.context = context;
    for (size_t i = 0; i < COUNT_OF(call.args); i++)
        call.args[i] = (long)REGISTERS(context)[argument_registers[i]];
    long result;
    if (redirect_call(number, call.args, &result))
        return result;
    if (!call.refusal)
        return -ENOSYS;
    return call.refusal->answer ? call.refusal->answer(&call) : refuse(&call);
}

static void on_trap(int signal, siginfo_t *info, void *context) {
    int saved = errno;
    if (info->si_code == RAISED_BY_SECCOMP)
        REGISTERS((ucontext_t *)context)[result_register] = answer(info->si_syscall, context);
    errno = saved;
}

static int learn_call(int number, const char *name, const void *refusal) {
    if (number < MOST_CALLS)
        known[number] = (struct call){.number = number, .name = xstrdup(name), .refusal = refusal};
    return 0;
}

int refusals_prepare(const struct confine_options *options, struct error *err) {
    on_denial = options->on_denial;
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        filter_each_call(refusals[i].calls, learn_call, &refusals[i]);

    /* SA_NODEFER: `on_denial`, or the handler of a signal that interrupts this one, may be trapped in turn.
     */
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigset_t traps;
    sigemptyset(&traps);
    sigaddset(&traps, SIGSYS);
    if (sigaction(SIGSYS, &action, NULL) < 0 || sigprocmask(SIG_UNBLOCK, &traps, NULL) < 0)
        return fail_errno(err, "cannot handle SIGSYS");
    return 0;
}

int refusals_enter(struct error *err) {
    return getcwd(scratch, sizeof scratch) ? 0 : fail_errno(err, "cannot name the scratch folder");
}
