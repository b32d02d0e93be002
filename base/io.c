#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    READ_STEP = 64 * 1024,
};

void close_fd(int *fd) {
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int write_all(int fd, struct span bytes) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t written = write(fd, bytes.data + done, bytes.len - done);
        if (written < 0 && errno != EINTR)
            return -errno;
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

int read_all(int fd, size_t limit, struct buf *out) {
    for (size_t total = 0; total <= limit;) {
        ssize_t got = read(fd, buf_reserve(out, READ_STEP), READ_STEP);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return -errno;
        if (got > 0) {
            out->len += (size_t)got;
            total += (size_t)got;
        }
    }
    return -EFBIG;
}

int read_file(const char *path, size_t limit, struct buf *out) {
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : read_all(fd, limit, out);
}

int make_folders(const char *path, mode_t mode) {
    CLEANUP(free_pointer) char *part = xasprintf("%s/", path);
    for (char *slash = part; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        /* Looking first, since some file systems answer EACCES or EROFS for a folder that is there. */
        if (access(part, F_OK) < 0 && mkdir(part, mode) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return 0;
}

struct disk_space disk_space_at(const char *path) {
    struct statvfs info;
    if (statvfs(path, &info) < 0 || info.f_blocks == 0)
        return (struct disk_space){UINT64_MAX / 2, UINT64_MAX / 2};
    bool writable = !(info.f_flag & ST_RDONLY) && (info.f_files == 0 || info.f_favail > 0);
    return (struct disk_space){writable ? (uint64_t)info.f_bavail * info.f_frsize : 0,
                               (uint64_t)info.f_blocks * info.f_frsize};
}

void random_bytes(void *out, size_t len) {
    for (size_t done = 0; done < len;) {
        ssize_t got = getrandom((uint8_t *)out + done, len - done, 0);
        if (got < 0 && errno != EINTR)
            abort(); /* lease tokens and seeds must not repeat */
        done += got > 0 ? (size_t)got : 0;
    }
}

void random_hex(char *out, size_t size) {
    random_bytes(out, size);
    for (size_t i = 0; i + 1 < size; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[size - 1] = '\0';
}
