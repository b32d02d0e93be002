/* Descriptors and files. Each function returns 0 or a negative errno. */
#pragma once

#include "base/buf.h"

#include <sys/types.h>

/* For CLEANUP too: closes `*fd` unless it is negative, and sets it to -1. */
void close_fd(int *fd);

int write_all(int fd, struct span bytes);

/* Appends all up to the end of the input; -EFBIG past `limit` bytes. */
int read_all(int fd, size_t limit, struct buf *out);
int read_file(const char *path, size_t limit, struct buf *out);

/* Makes the folder `path` and those above it, as `mkdir -p` does. */
int make_folders(const char *path, mode_t mode);

struct disk_space {
    uint64_t free; /* 0 also where the file system is read-only, or has no inodes left */
    uint64_t total;
};

/* The bytes on the file system that holds `path`. Both figures are huge where it states no size. */
struct disk_space disk_space_at(const char *path);

void random_bytes(void *out, size_t len);

/* Fills `out` with `size` - 1 random hexadecimal digits and a NUL. */
void random_hex(char *out, size_t size);
