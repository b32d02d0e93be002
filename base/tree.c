#include "base/tree.h"

#include "base/io.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DEEPEST = 32,
};

static DIR *open_folder(int parent, const char *name) {
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        close_fd(&fd);
    return folder;
}

static const char *next_name(DIR *folder) {
    for (struct dirent *entry; (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

static void measure(int parent, const char *name, int depth, struct tree_size enough, struct tree_size *sum) {
    DIR *folder = depth > DEEPEST ? NULL : open_folder(parent, name);
    if (!folder) {
        if (depth > DEEPEST || errno == EACCES)
            sum->entries += enough.entries + 1;
        return;
    }
    while (sum->bytes <= enough.bytes && sum->entries <= enough.entries && (name = next_name(folder))) {
        struct stat info;
        if (fstatat(dirfd(folder), name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        sum->entries++;
        if (S_ISDIR(info.st_mode))
            measure(dirfd(folder), name, depth + 1, enough, sum);
        else
            sum->bytes += (uint64_t)info.st_size;
    }
    closedir(folder);
}

struct tree_size tree_measure(const char *path, struct tree_size enough) {
    struct tree_size sum = {0};
    measure(AT_FDCWD, path, 0, enough, &sum);
    return sum;
}

/* Empties the folder `name` by one level: its files go, and its folders move up into `top`. So removal needs
 * neither recursion nor a descriptor per level. */
static int flatten(int top, const char *name) {
    fchmodat(top, name, 0700, 0);
    DIR *folder = open_folder(top, name);
    if (!folder)
        return -errno;
    int result = 0;
    for (const char *inner; result == 0 && (inner = next_name(folder));) {
        if (unlinkat(dirfd(folder), inner, 0) == 0 || errno == ENOENT)
            continue;
        char fresh[17];
        random_hex(fresh, sizeof fresh);
        if (errno != EISDIR || fchmodat(dirfd(folder), inner, 0700, 0) < 0 ||
            renameat(dirfd(folder), inner, top, fresh) < 0)
            result = -errno;
    }
    closedir(folder);
    return result;
}

static int remove_entry(int top, const char *name) {
    if (unlinkat(top, name, 0) == 0 || errno == ENOENT)
        return 0;
    int result = errno == EISDIR ? flatten(top, name) : -errno;
    return result == 0 && unlinkat(top, name, AT_REMOVEDIR) < 0 ? -errno : result;
}

int tree_remove(const char *path) {
    while (rmdir(path) < 0 && errno != ENOENT) {
        DIR *folder = errno == ENOTEMPTY ? open_folder(AT_FDCWD, path) : NULL;
        if (!folder)
            return -errno;
        int result = 0;
        for (const char *name; result == 0 && (name = next_name(folder));)
            result = remove_entry(dirfd(folder), name);
        closedir(folder);
        if (result < 0)
            return result;
    }
    return 0;
}
