#include "worker/frames/folder.h"

#include "base/io.h"
#include "base/log.h"
#include "base/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
};

static int open_as_member(const char *path, struct error *err) {
    for (;;) {
        if (mkdir(path, 0700) < 0 && errno != EEXIST)
            return fail_errno(err, "cannot make %s", path);
        CLEANUP(close_fd) int fd = open(path, OPEN_FOLDER);
        struct stat info;
        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0 || fstat(fd, &info) < 0)
            return fail_errno(err, "cannot open %s", path);
        /* The parent is often writable by all, and someone else may have made the name first. */
        if (info.st_uid != geteuid() || (info.st_mode & 077))
            return fail(err, EPERM, "%s must belong to this user, with mode 0700", path);
        if (flock(fd, LOCK_SH) < 0 || fstat(fd, &info) < 0)
            return fail_errno(err, "cannot lock %s", path);
        if (info.st_nlink == 0) /* the last member was removing it as we came */
            continue;
        int member = fd;
        fd = -1; /* NOLINT(clang-analyzer-deadcode.DeadStores): its cleanup reads it */
        return member;
    }
}

int folder_join(const char *parent, const char *name, struct folder *ret, struct error *err) {
    int made = make_folders(parent, 0755);
    if (made < 0)
        return fail(err, -made, "cannot make the folder %s: %s", parent, strerror(-made));
    CLEANUP(free_pointer) char *real = realpath(parent, NULL);
    if (!real)
        return fail_errno(err, "cannot use the folder %s", parent);
    CLEANUP(free_pointer) char *path = xasprintf("%s/%s-%u", real, name, geteuid());
    int fd = open_as_member(path, err);
    if (fd < 0)
        return fd;
    *ret = (struct folder){xstrdup(path), fd};
    return 0;
}

bool folder_restore(const struct folder *folder) {
    struct stat info;
    if (!folder->path || fstat(folder->fd, &info) < 0 || info.st_nlink > 0)
        return false;
    CLEANUP(free_pointer) char *parent = xstrdup(folder->path);
    *strrchr(parent, '/') = '\0';
    make_folders(parent, 0755);
    struct error err;
    CLEANUP(close_fd) int fd = open_as_member(folder->path, &err);
    /* The descriptor keeps its number, since threads may be using it. */
    if (fd < 0 || dup3(fd, folder->fd, O_CLOEXEC) < 0)
        return false;
    log_event(LOG_WARNING, "folder.restored", "%s was removed while in use, and has been made again",
              folder->path);
    return true;
}

static void remove_if_deserted(int fd, const char *path) {
    struct stat info;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &info) == 0 && info.st_nlink > 0)
        tree_remove(path);
}

void folder_leave(struct folder *folder) {
    if (!folder->path)
        return;
    /* Letting go first means that of two who leave together, at least one finds the other gone. */
    flock(folder->fd, LOCK_UN);
    remove_if_deserted(folder->fd, folder->path);
    close_fd(&folder->fd);
    free_pointer(&folder->path);
}

void folder_sweep(const struct folder *folder) {
    DIR *entries = opendir(folder->path);
    if (!entries)
        return;
    for (struct dirent *entry; (entry = readdir(entries));) {
        CLEANUP(close_fd)
        int fd = entry->d_name[0] == '.' ? -1 : openat(folder->fd, entry->d_name, OPEN_FOLDER);
        CLEANUP(free_pointer) char *path = xasprintf("%s/%s", folder->path, entry->d_name);
        if (fd >= 0)
            remove_if_deserted(fd, path);
    }
    closedir(entries);
}
