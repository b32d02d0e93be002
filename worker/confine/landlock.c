#include "worker/confine/landlock.h"

#include "base/io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's interface, spelled out because the headers that we build with are older than the kernels that
 * we run on. The call numbers are the same on every architecture. */
enum {
    CALL_CREATE_RULESET = 444,
    CALL_ADD_RULE = 445,
    CALL_RESTRICT_SELF = 446,
    ASK_FOR_VERSION = 1,
    RULE_PATH_BENEATH = 1,

    FS_WRITE_FILE = 1 << 1,
    FS_READ_FILE = 1 << 2,
    FS_READ_DIR = 1 << 3,
    FS_REMOVE_DIR = 1 << 4,
    FS_REMOVE_FILE = 1 << 5,
    FS_MAKE_DIR = 1 << 7,
    FS_MAKE_REG = 1 << 8,
    FS_ALL_OF_ABI_1 = (1 << 13) - 1,
    FS_REFER = 1 << 13,
    FS_TRUNCATE = 1 << 14,
    FS_IOCTL_DEV = 1 << 15,
    NET_BIND_AND_CONNECT_TCP = 3,
    SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3,

    SCRATCH_RIGHTS = FS_READ_FILE | FS_READ_DIR | FS_WRITE_FILE | FS_TRUNCATE | FS_MAKE_REG | FS_MAKE_DIR |
                     FS_REMOVE_FILE | FS_REMOVE_DIR | FS_REFER,
};

struct ruleset {
    uint64_t handled_fs;
    uint64_t handled_net;
    uint64_t scoped;
};

struct path_beneath {
    uint64_t rights;
    int32_t fd;
} __attribute__((packed));

/* What libraries read on their own account. Those that this host lacks are passed over. */
static const char *const system_paths[] = {
    /* shared libraries that are loaded late, and locales */
    "/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/local/lib", "/etc/ld.so.cache",
    /* packages' data: time zones, fonts, matplotlib's styles */
    "/usr/share", "/usr/local/share/fonts", "/etc/localtime", "/etc/timezone",
    /* Python fails on these where they exist and cannot be read */
    "/etc/matplotlibrc", "/etc/mime.types",
    /* how many cores and how much memory there are, for BLAS, Arrow and joblib */
    "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu", "/sys/fs/cgroup/cpu.max",
    "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us",
    /* entropy, for code that does not know getrandom */
    "/dev/urandom"};

struct grant {
    char *path; /* with no link in it */
    struct path_beneath rule;
};

static struct ruleset ruleset; /* all zero without Landlock */
static struct grant *grants;
static size_t grant_count;
static int own_maps = -1;

int landlock_offered_abi(void) {
    long abi = syscall(CALL_CREATE_RULESET, NULL, 0, ASK_FOR_VERSION);
    return abi < 0 ? 0 : (int)abi;
}

/* Later versions add rights over sockets, which seccomp refuses on every host. */
static struct ruleset ruleset_for(int abi) {
    return (struct ruleset){
        .handled_fs = FS_ALL_OF_ABI_1 | (abi >= 2 ? FS_REFER : 0) | (abi >= 3 ? FS_TRUNCATE : 0) |
                      (abi >= 5 ? FS_IOCTL_DEV : 0),
        .handled_net = abi >= 4 ? NET_BIND_AND_CONNECT_TCP : 0,
        .scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
}

static bool lies_in(const char *path, const char *folder) {
    size_t len = strlen(folder);
    return strncmp(path, folder, len) == 0 && (path[len] == '\0' || path[len] == '/' || len == 1);
}

static bool is_granted(const char *path, uint64_t rights) {
    for (size_t i = 0; i < grant_count; i++)
        if (lies_in(path, grants[i].path) && !(rights & ~grants[i].rule.rights))
            return true;
    return false;
}

/* Every rule costs every cell a system call, so a path that an earlier one covers gets none. */
static void grant(const char *name, uint64_t rights) {
    struct stat info;
    CLEANUP(free_pointer) char *path = realpath(name, NULL);
    if (!path || is_granted(path, rights) || stat(path, &info) < 0)
        return;
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return;
    rights |= S_ISDIR(info.st_mode) ? FS_READ_DIR : 0;
    grants = xrealloc(grants, (grant_count + 1) * sizeof *grants);
    grants[grant_count++] = (struct grant){xstrdup(path), {rights, fd}};
}

static int check_private(const char *name, struct error *err) {
    CLEANUP(free_pointer) char *path = realpath(name, NULL);
    for (size_t i = 0; path && i < grant_count; i++)
        if (lies_in(path, grants[i].path))
            return fail(err, EINVAL,
                        "%s must be hidden from jobs, but lies in %s, which they may read. Move it, or "
                        "narrow the policy's read_paths or python_path",
                        path, grants[i].path);
    return 0;
}

int landlock_prepare(const struct confine_options *options, struct error *err) {
    if (options->landlock_abi == 0)
        return 0;
    ruleset = ruleset_for(options->landlock_abi);
    grant("/dev/null", FS_READ_FILE | FS_WRITE_FILE);
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        grant(system_paths[i], FS_READ_FILE);
    for (size_t i = 0; i < options->read_path_count; i++)
        grant(options->read_paths[i], FS_READ_FILE);
    for (size_t i = 0; i < options->private_path_count; i++)
        if (check_private(options->private_paths[i], err) < 0)
            return -EINVAL;
    return 0;
}

int landlock_check_reach(struct error *err) {
    struct stat info;
    for (size_t i = 0; i < grant_count; i++)
        if (stat(grants[i].path, &info) < 0)
            return fail_errno(
                err,
                "jobs run without root's capabilities, so run the worker as the owner of %s, or "
                "let others enter the folders above it",
                grants[i].path);
    return 0;
}

static int add_rule(int ruleset_fd, const struct path_beneath *rule) {
    return (int)syscall(CALL_ADD_RULE, ruleset_fd, RULE_PATH_BENEATH, rule, 0);
}

int landlock_open_maps(struct error *err) {
    own_maps = open("/proc/self/maps", O_PATH | O_CLOEXEC);
    return own_maps < 0 ? fail_errno(err, "cannot open /proc/self/maps") : own_maps;
}

int landlock_enter(struct error *err) {
    if (!ruleset.handled_fs)
        return 0;
    /* An older kernel accepts the longer struct as long as the fields that it does not know are zero. */
    CLEANUP(close_fd) int ruleset_fd = (int)syscall(CALL_CREATE_RULESET, &ruleset, sizeof ruleset, 0);
    if (ruleset_fd < 0)
        return fail_errno(err, "cannot make a ruleset");
    for (size_t i = 0; i < grant_count; i++)
        if (add_rule(ruleset_fd, &grants[i].rule) < 0)
            return fail_errno(err, "cannot allow %s", grants[i].path);
    if (add_rule(ruleset_fd, &(struct path_beneath){FS_READ_FILE, own_maps}) < 0)
        return fail_errno(err, "cannot allow /proc/self/maps");
    CLEANUP(close_fd) int scratch = open(".", O_PATH | O_CLOEXEC);
    if (add_rule(ruleset_fd, &(struct path_beneath){SCRATCH_RIGHTS & ruleset.handled_fs, scratch}) < 0)
        return fail_errno(err, "cannot allow the scratch folder");
    return syscall(CALL_RESTRICT_SELF, ruleset_fd, 0) < 0 ? fail_errno(err, "cannot enforce the ruleset") : 0;
}
