#include "worker/supervisor/job/memory_file.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

int memory_file_new(void) {
    int fd = memfd_create("paddock", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return fd < 0 ? -errno : fd;
}

int memory_file_seal(int fd) {
    return fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0 ? -errno : 0;
}

int memory_file_of(struct span bytes) {
    int fd = memory_file_new();
    int result = fd < 0 ? fd : write_all(fd, bytes);
    if (result == 0)
        result = memory_file_seal(fd);
    if (result < 0)
        close_fd(&fd);
    return result < 0 ? result : fd;
}
