#include "worker/confine/redirect.h"

#include "base/buf.h"
#include "base/io.h"
#include "worker/confine/chain.h"
#include "worker/confine/filter.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define SHOWN_NAME "job"

enum {
    MOST_CALLS = 1024,
    MOST_KEPT_INODES = 512, /* one for each file that a cell can have open */
    PASS_ARGUMENT = 5,
};

/* Each number is the position of an argument, counted from 1. */
static const struct shape {
    const char *calls;
    int paths[2];
    int stat;  /* the `struct stat` that the call fills */
    int flags; /* of a call that opens a file */
} shapes[] = {
    {"creat mkdir rmdir unlink statfs access readlink chdir", {1}},
    {"mkdirat unlinkat statx faccessat faccessat2 readlinkat", {2}},
    {"rename", {1, 2}},
    {"renameat renameat2", {2, 4}},
    {"open", {1}, .flags = 2},
    {"openat", {2}, .flags = 3},
    {"stat lstat", {1}, .stat = 2},
    {"newfstatat", {2}, .stat = 3},
    {"fstat", .stat = 2},
    {"getcwd"},
};

static const struct shape *known[MOST_CALLS];
static struct buf call_names;

static char family[PATH_MAX], shown[PATH_MAX], real[PATH_MAX];
static int own_maps = -1;

static struct kept_inode {
    dev_t device;
    ino_t real, shown;
} kept[MOST_KEPT_INODES];
static size_t kept_count;

static int learn_call(int number, const char *name, const void *shape) {
    if (number < MOST_CALLS)
        known[number] = shape;
    return 0;
}

void redirect_prepare(void) {
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        filter_each_call(shapes[i].calls, learn_call, &shapes[i]);
        buf_printf(&call_names, "%s%s", i ? " " : "", shapes[i].calls);
    }
}

const char *redirect_calls(void) {
    return buf_str(&call_names);
}

int redirect_enter(struct error *err) {
    return getcwd(family, sizeof family) ? 0 : fail_errno(err, "cannot name the family's folder");
}

/* Only for the signal handler, whose return restores the registers. Anywhere else the pass would stay in its
 * register, and let the next call through by chance. */
static long call_past_filter(int number, const long *args) {
    long result = syscall(number, args[0], args[1], args[2], args[3], args[4], FILTER_PATH_PASS);
    return result == -1 ? -errno : result;
}

/* Copies `path` to `out`, with the folder `from` at its start replaced by `to`. Returns the size of the copy,
 * 0 where `path` does not lie in `from`, or -ERANGE. */
static long replace_folder(const char *path, const char *from, const char *to, char *out, size_t room) {
    size_t len = strlen(from);
    if (len == 0 || strncmp(path, from, len) != 0 || (path[len] != '/' && path[len] != '\0'))
        return 0;
    size_t head = strlen(to), tail = strlen(path + len) + 1;
    if (head + tail > room)
        return -ERANGE;
    memcpy(mempcpy(out, to, head), path + len, tail);
    return (long)(head + tail);
}

static long show_path(const char *path, char *out, size_t room) {
    long size = replace_folder(path, real, shown, out, room);
    if (size != 0)
        return size;
    size_t whole = strlen(path) + 1;
    if (whole > room)
        return -ERANGE;
    memcpy(out, path, whole);
    return (long)whole;
}

static long show_working_folder(char *out, size_t room) {
    char path[PATH_MAX];
    long result = call_past_filter(SYS_getcwd, (const long[5]){(long)path, sizeof path});
    return result < 0 ? result : show_path(path, out, room);
}

static bool is_shown_for_another(const struct stat *info) {
    for (size_t i = 0; i < kept_count; i++)
        if (kept[i].device == info->st_dev && kept[i].shown == info->st_ino)
            return true;
    return false;
}

static void show_inode(struct stat *info) {
    for (size_t i = 0; i < kept_count; i++)
        if (kept[i].device == info->st_dev && kept[i].real == info->st_ino) {
            info->st_ino = kept[i].shown;
            return;
        }
    /* The original may be gone, and its number given to a new file. */
    while (is_shown_for_another(info))
        info->st_ino += (ino_t)1 << 48;
}

static bool opens_own_maps(const struct shape *shape, const long *args) {
    const char *path = shape->flags ? (const char *)args[shape->paths[0] - 1] : NULL;
    return own_maps >= 0 && path && (args[shape->flags - 1] & O_ACCMODE) == O_RDONLY &&
           strcmp(path, "/proc/self/maps") == 0;
}

static long open_own_maps(void) {
    int fd = lseek(own_maps, 0, SEEK_SET) < 0 ? -1 : fcntl(own_maps, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

/* Landlock cannot tell the cells of a family apart, so the plain ways into another's folder or streams are
 * refused here. */
static bool leads_to_sibling(const struct shape *shape, const char *path) {
    size_t len = strlen(family), own = strlen(real);
    if (strncmp(path, family, len) == 0 && path[len] == '/')
        return strncmp(path, real, own) != 0;
    if (!shape->flags || strncmp(path, "/proc/", 6) != 0)
        return false;
    long pid = strtol(path + 6, NULL, 10);
    return pid > 0 && pid != getpid();
}

static long call_with_real_paths(int number, const struct shape *shape, const long *args) {
    long changed[PASS_ARGUMENT];
    char paths[COUNT_OF(shape->paths)][PATH_MAX];
    memcpy(changed, args, sizeof changed);
    for (size_t i = 0; i < COUNT_OF(paths) && shape->paths[i]; i++) {
        long *path = &changed[shape->paths[i] - 1];
        long size = *path ? replace_folder((const char *)*path, shown, real, paths[i], PATH_MAX) : 0;
        if (size < 0)
            return -ENAMETOOLONG;
        if (size > 0)
            *path = (long)paths[i];
        else if (*path && leads_to_sibling(shape, (const char *)*path))
            return -EACCES;
    }
    long result = call_past_filter(number, changed);
    if (result == 0 && shape->stat)
        show_inode((struct stat *)args[shape->stat - 1]);
    return result;
}

bool redirect_call(int number, const long args[static 6], long *ret) {
    const struct shape *shape = family[0] && number >= 0 && number < MOST_CALLS ? known[number] : NULL;
    /* A call that has the pass already was stopped for another reason, such as its flags. */
    if (!shape || args[PASS_ARGUMENT] == FILTER_PATH_PASS)
        return false;
    if (number == SYS_getcwd)
        *ret = show_working_folder((char *)args[0], (size_t)args[1]);
    else if (opens_own_maps(shape, args))
        *ret = open_own_maps();
    else
        *ret = call_with_real_paths(number, shape, args);
    return true;
}

int confine_enter_folder(const char *name, int maps, struct error *err) {
    close_fd(&own_maps);
    own_maps = maps;
    if (snprintf(real, sizeof real, "%s/%s", family, name) >= PATH_MAX ||
        snprintf(shown, sizeof shown, "%s/" SHOWN_NAME, family) >= PATH_MAX)
        return fail(err, ENAMETOOLONG, "the path of the scratch folder is too long");
    return chdir(real) < 0 ? fail_errno(err, "cannot enter the scratch folder") : 0;
}

bool confine_holds_descriptor(int fd) {
    return fd == own_maps;
}

int confine_path_of(int fd, char *out, size_t room) {
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(link, path, sizeof path - 1);
    if (len < 0)
        return -errno;
    path[len] = '\0';
    return show_path(path, out, room) < 0 ? -ENAMETOOLONG : 0;
}

void confine_keep_inode(int fd, ino_t original) {
    struct statx info; /* which show_inode leaves alone */
    if (kept_count < MOST_KEPT_INODES && statx(fd, "", AT_EMPTY_PATH, STATX_INO, &info) == 0)
        kept[kept_count++] =
            (struct kept_inode){makedev(info.stx_dev_major, info.stx_dev_minor), info.stx_ino, original};
}

void confine_forget_inodes(void) {
    kept_count = 0;
}
