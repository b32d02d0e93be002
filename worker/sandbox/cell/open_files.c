#include "worker/sandbox/cell/open_files.h"

#include "base/io.h"
#include "worker/confine/chain.h"
#include "worker/sandbox/supervisor_socket.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_FILES = 512,
    POLLED_AT_ONCE = 32, /* poll refuses more descriptors than RLIMIT_NOFILE, which a job can lower */
    KEPT_FLAGS = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC,
};

struct open_file {
    int fd;
    int flags;
    int twin; /* an earlier descriptor that this one is a dup of, or -1 */
    bool closes_on_exec;
    off_t position;
    ino_t inode;
    char *path;
};

static struct open_file files[MOST_FILES];
static size_t file_count;
static char *working_folder; /* NULL unless the files are set aside */

/* The job's descriptors, in rising order. poll passes over those opened with O_PATH, which hold no state. */
static size_t list_descriptors(int out[static MOST_FILES]) {
    size_t count = 0;
    for (int first = 0; first < MOST_FILES; first += POLLED_AT_ONCE) {
        struct pollfd probes[POLLED_AT_ONCE];
        for (int i = 0; i < POLLED_AT_ONCE; i++)
            probes[i] = (struct pollfd){.fd = first + i};
        bool polled = poll(probes, POLLED_AT_ONCE, 0) >= 0;
        for (int fd = first; fd < first + POLLED_AT_ONCE; fd++)
            if ((polled ? !(probes[fd - first].revents & POLLNVAL) : fcntl(fd, F_GETFD) >= 0) &&
                fd > CELL_SOCKET_FD && !confine_holds_descriptor(fd))
                out[count++] = fd;
    }
    return count;
}

bool open_files_are_written(void) {
    int fds[MOST_FILES];
    for (size_t i = list_descriptors(fds); i-- > 0;)
        if ((fcntl(fds[i], F_GETFL) & O_ACCMODE) != O_RDONLY)
            return true;
    return false;
}

static bool shares_position(const struct open_file *file, int other) {
    if (lseek(other, 0, SEEK_CUR) != file->position)
        return false;
    lseek(file->fd, file->position + 1, SEEK_SET);
    bool moved = lseek(other, 0, SEEK_CUR) != file->position;
    lseek(file->fd, file->position, SEEK_SET);
    return moved;
}

static enum fork_obstacle note_file(int fd) {
    struct stat info;
    char path[PATH_MAX];
    if (fstat(fd, &info) < 0 || S_ISCHR(info.st_mode)) /* /dev/null and /dev/urandom hold no state */
        return OBSTACLE_NONE;
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
        return OBSTACLE_PIPE;
    if (info.st_nlink == 0 || confine_path_of(fd, path, sizeof path) < 0 || strncmp(path, "/proc/", 6) == 0)
        return OBSTACLE_NAMELESS_FILE;
    struct open_file *file = &files[file_count++];
    *file = (struct open_file){
        .fd = fd,
        .flags = fcntl(fd, F_GETFL) & KEPT_FLAGS,
        .closes_on_exec = fcntl(fd, F_GETFD) & FD_CLOEXEC,
        .position = lseek(fd, 0, SEEK_CUR),
        .inode = info.st_ino,
        .twin = -1,
        .path = xstrdup(path),
    };
    /* A position in a folder means nothing in its copy. */
    if (S_ISDIR(info.st_mode) && file->position != 0)
        return OBSTACLE_LISTING;
    for (const struct open_file *other = files; other < file && file->twin < 0; other++)
        if (other->inode == file->inode && shares_position(file, other->fd))
            file->twin = other->fd;
    return OBSTACLE_NONE;
}

static void forget_files(void) {
    while (file_count > 0)
        free(files[--file_count].path);
    free_pointer(&working_folder);
}

enum fork_obstacle open_files_set_aside(void) {
    int fds[MOST_FILES];
    size_t count = list_descriptors(fds);
    working_folder = getcwd(NULL, 0);
    enum fork_obstacle obstacle = working_folder ? OBSTACLE_NONE : OBSTACLE_NAMELESS_FILE;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            obstacle = OBSTACLE_CLOSED_STREAM;
    for (size_t i = 0; i < count && !obstacle; i++)
        obstacle = note_file(fds[i]);
    if (obstacle) {
        forget_files();
        return obstacle;
    }
    /* Descriptors that arrive with the next messages must not be given these numbers. */
    for (size_t i = 0; i < file_count; i++)
        dup2(STDIN_FILENO, files[i].fd);
    return OBSTACLE_NONE;
}

static bool reopen(const struct open_file *file) {
    CLEANUP(close_fd) int fd = file->twin >= 0 ? dup(file->twin) : open(file->path, file->flags);
    if (fd < 0 || lseek(fd, file->position, SEEK_SET) < 0)
        return false;
    confine_keep_inode(fd, file->inode);
    return dup3(fd, file->fd, file->closes_on_exec ? O_CLOEXEC : 0) >= 0;
}

static _Noreturn void give_up_on(const char *path) {
    supervisor_socket_give_up(
        xasprintf("cannot open %s again, which an earlier step left open: %s", path, strerror(errno)));
}

void open_files_restore(void) {
    if (!working_folder)
        return;
    confine_forget_inodes();
    for (size_t i = 0; i < file_count; i++)
        if (!reopen(&files[i]))
            give_up_on(files[i].path);
    if (chdir(working_folder) < 0)
        give_up_on(working_folder);
    forget_files();
}
