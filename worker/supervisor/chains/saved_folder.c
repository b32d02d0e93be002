#include "worker/supervisor/chains/saved_folder.h"

#include "base/io.h"
#include "base/task.h"
#include "worker/supervisor/process/cell.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

struct copy {
    struct saved_folder *folder;
    char *to;
    struct tree_size left; /* to be copied. This also bounds the depth, which tree_measure has checked. */
    int result;
    void (*done)(void *context, int result);
    void *context;
};

struct saved_folder *saved_folder_new(struct loop *loop, char *path, struct tree_size size) {
    struct saved_folder *folder = xmalloc(sizeof *folder);
    *folder = (struct saved_folder){loop, path, size, 1};
    return folder;
}

void saved_folder_unref(struct saved_folder *folder) {
    if (!folder || --folder->users > 0)
        return;
    cells_remove_folder(folder->loop, folder->path);
    free(folder);
}

/* copy_file_range shares the blocks where the file system can. */
static int copy_bytes(int from, int to, uint64_t size) {
    while (size > 0) {
        ssize_t copied = copy_file_range(from, NULL, to, NULL, size, 0);
        if (copied < 0)
            copied = sendfile(to, from, NULL, size);
        if (copied <= 0)
            return copied < 0 ? -errno : -ESTALE;
        size -= (uint64_t)copied;
    }
    return 0;
}

static int copy_folder(struct copy *copy, int from, int to);

static int copy_entry(struct copy *copy, int from_folder, int to_folder, const char *name) {
    struct stat info;
    CLEANUP(close_fd) int from = openat(from_folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (from < 0 || fstat(from, &info) < 0)
        return -errno;
    bool is_folder = S_ISDIR(info.st_mode);
    uint64_t size = is_folder ? 0 : (uint64_t)info.st_size;
    if (copy->left.entries == 0 || size > copy->left.bytes)
        return -ESTALE;
    copy->left = (struct tree_size){copy->left.bytes - size, copy->left.entries - 1};

    mode_t mode = info.st_mode & ACCESSPERMS;
    if (is_folder && mkdirat(to_folder, name, mode) < 0)
        return -errno;
    int flags = is_folder ? O_RDONLY | O_DIRECTORY : O_WRONLY | O_CREAT | O_EXCL;
    CLEANUP(close_fd) int to = openat(to_folder, name, flags | O_CLOEXEC, mode);
    if (to < 0)
        return -errno;
    int result = is_folder ? copy_folder(copy, from, to) : copy_bytes(from, to, size);
    return result == 0 && futimens(to, (struct timespec[]){info.st_atim, info.st_mtim}) < 0 ? -errno : result;
}

static int is_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int copy_folder(struct copy *copy, int from, int to) {
    struct dirent **entries = NULL;
    int count = scandirat(from, ".", &entries, is_entry, NULL);
    int result = count < 0 ? -errno : 0;
    for (int i = 0; i < count; i++) {
        if (result == 0)
            result = copy_entry(copy, from, to, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return result;
}

static void copy_all(void *context) {
    struct copy *copy = context;
    CLEANUP(close_fd) int from = open(copy->folder->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(close_fd) int to = open(copy->to, O_PATH | O_DIRECTORY | O_CLOEXEC);
    copy->result = from < 0 || to < 0 ? -errno : copy_folder(copy, from, to);
    if (copy->result == 0 && (copy->left.entries > 0 || copy->left.bytes > 0))
        copy->result = -ESTALE;
}

static void on_copied(void *context) {
    struct copy *copy = context;
    saved_folder_unref(copy->folder);
    copy->done(copy->context, copy->result);
    free(copy->to);
    free(copy);
}

void saved_folder_copy(struct saved_folder *folder, const char *to, void (*done)(void *context, int result),
                       void *context) {
    struct copy *copy = xmalloc(sizeof *copy);
    *copy = (struct copy){folder, xstrdup(to), folder->size, 0, done, context};
    folder->users++;
    task_start(folder->loop, copy_all, on_copied, copy);
}
