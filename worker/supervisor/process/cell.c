#include "worker/supervisor/process/cell.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/task.h"
#include "base/tree.h"

#include <fcntl.h>

#include <signal.h>

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* Tearing a process down takes a core for longer than Redis and the orchestrator need to pass the reply
     * on. So they go first. */
    KILL_DELAY_MS = 1,
};

static int removals; /* of scratch folders, under way on threads */

static void remove_scratch(void *path) {
    int result = tree_remove(path);
    if (result < 0)
        log_event(LOG_WARNING, "scratch.left", "cannot remove %s: %s", (char *)path, strerror(-result));
}

static void on_removed(void *path) {
    free(path);
    removals--;
}

void cells_remove_folder(struct loop *loop, char *path) {
    if (path && rmdir(path) < 0 && errno != ENOENT) {
        removals++;
        task_start(loop, remove_scratch, on_removed, path);
    } else {
        free(path);
    }
}

void cells_await_removal(struct loop *loop) {
    while (removals > 0)
        loop_turn(loop);
}

static void close_streams(struct cell *cell) {
    child_socket_close(&cell->socket);
    close_fd(&cell->pipes[0]);
    close_fd(&cell->pipes[1]);
}

static void cell_free(struct cell *cell) {
    timer_stop(&cell->timer);
    child_forget(&cell->child);
    close_streams(cell);
    close_fd(&cell->status_file);
    if (cell->freed)
        cell->freed(cell->freed_context);
    cells_remove_folder(cell->loop, cell->scratch);
    inbox_free(&cell->inbox);
    free(cell->broken);
    free(cell);
}

void cell_set_pid(struct cell *cell, pid_t pid) {
    cell->status_file = usage_open(pid);
    clock_getcpuclockid(pid, &cell->cpu_clock);
    cell->child.pid = pid;
    cell->state = CELL_COLD;
}

static void take_hello(struct cell *cell, struct span payload) {
    int32_t pid;
    memcpy(&pid, payload.data, sizeof pid);
    cell_set_pid(cell, pid);
    cell->inherited_bytes = usage_read(cell->status_file).peak_bytes;
}

static void read_as_spare(void *context) {
    struct cell *cell = context;
    for (struct span bytes = child_socket_receive(&cell->socket); inbox_next_short(&cell->inbox, &bytes);) {
        struct span payload = buf_span(&cell->inbox.payload);
        uint32_t kind = cell->inbox.header.kind;
        if (kind == CELL_HELLO && cell->state == CELL_FORKING && !cell->has_run_job_code &&
            payload.len == sizeof(int32_t))
            take_hello(cell, payload);
        else if (kind == CELL_WARMED && cell->state == CELL_WARMING)
            cell->state = CELL_WARM_SPARE;
        else if (kind == CELL_BROKEN && !cell->broken)
            cell->broken = span_dup(payload);
    }
}

static void on_readable(void *context) {
    struct cell *cell = context;
    if (cell->state != CELL_RUNNING) {
        read_as_spare(cell);
        if (!child_socket_is_open(&cell->socket))
            cell->state = CELL_DEAD;
    }
    cell->hooks.on_event(cell->hooks.context, cell);
}

static void tell_owner(void *context) {
    struct cell *cell = context;
    cell->hooks.on_event(cell->hooks.context, cell);
}

/* Reads the cell's pid, if it has sent it. children.c is walking its list of children, and the owner might
 * discard the cell, so the owner is told later. */
static void identify(void *context) {
    struct cell *cell = context;
    read_as_spare(cell);
    if (!child_socket_is_open(&cell->socket))
        cell->state = CELL_DEAD;
    if (cell->state != CELL_FORKING)
        timer_start(&cell->timer, cell->loop, 0, tell_owner, cell);
}

static void on_exited(void *context, int status, const struct rusage *usage) {
    struct cell *cell = context;
    cell->state = CELL_DEAD;
    cell->exit_status = status;
    cell->final_usage = *usage;
    if (cell->discarded)
        cell_free(cell);
    else
        tell_owner(cell);
}

int cell_open_streams(struct cell *cell, int theirs[static 3]) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return -errno;
    child_socket_init(&cell->socket, cell->loop, sockets[0], on_readable, cell);
    theirs[0] = sockets[1];
    for (int i = 0; i < 2; i++) {
        int pipe[2];
        if (pipe2(pipe, O_CLOEXEC) < 0)
            return -errno;
        cell->pipes[i] = pipe[0];
        theirs[i + 1] = pipe[1];
        fcntl(pipe[0], F_SETFL, O_NONBLOCK);
    }
    return 0;
}

struct cell *cell_new(struct loop *loop, struct cell_hooks hooks) {
    struct cell *cell = xmalloc(sizeof *cell);
    *cell = (struct cell){
        .loop = loop,
        .hooks = hooks,
        .pipes = {-1, -1},
        .child = {.identify = identify, .exited = on_exited, .context = cell},
        .status_file = -1,
    };
    child_adopt(&cell->child);
    return cell;
}

int cell_fork(struct loop *loop, struct zygote *zygote, const char *scratch_root, struct cell_hooks hooks,
              struct cell **ret, struct error *err) {
    char name[17];
    random_hex(name, sizeof name);
    struct cell *cell = cell_new(loop, hooks);
    cell->scratch = xasprintf("%s/%s", scratch_root, name);
    int theirs[3] = {-1, -1, -1};
    int result = mkdir(cell->scratch, 0700) < 0 ? -errno : cell_open_streams(cell, theirs);
    if (result == 0)
        result = zygote_fork(zygote, cell->scratch, theirs);
    for (int i = 0; i < 3; i++)
        close_fd(&theirs[i]);
    if (result < 0) {
        error_set(err, "cannot make a cell in %s: %s", scratch_root, strerror(-result));
        cell_free(cell);
        return result;
    }
    *ret = cell;
    return 0;
}

void cell_warm(struct cell *cell, struct span pages) {
    if (cell->state == CELL_COLD && child_socket_send(&cell->socket, CELL_WARM, pages, NULL, 0) == 0)
        cell->state = CELL_WARMING;
}

static int64_t timeval_ns(struct timeval time) {
    return time.tv_sec * NS_PER_S + time.tv_usec * 1000;
}

int64_t cell_cpu_ns(const struct cell *cell) {
    if (cell->child.pid > 0)
        return clock_ns(cell->cpu_clock);
    return timeval_ns(cell->final_usage.ru_utime) + timeval_ns(cell->final_usage.ru_stime);
}

struct usage cell_usage(const struct cell *cell) {
    struct usage usage = cell->child.pid > 0
                             ? usage_read(cell->status_file)
                             : (struct usage){.peak_bytes = cell->final_usage.ru_maxrss * 1024};
    usage.peak_bytes =
        usage.peak_bytes > cell->inherited_bytes ? usage.peak_bytes - cell->inherited_bytes : 0;
    return usage;
}

struct tree_size cell_scratch_size(const struct cell *cell, struct tree_size enough, bool mapped) {
    /* Deleted files go first. In the other order, a file that is deleted in between would count twice. */
    struct tree_size deleted = cell->child.pid > 0
                                   ? usage_deleted_files(cell->child.pid, cell->scratch, mapped)
                                   : (struct tree_size){0};
    struct tree_size named = tree_measure(cell->scratch, enough);
    return (struct tree_size){named.bytes + deleted.bytes, named.entries + deleted.entries};
}

static void kill_now(void *context) {
    struct cell *cell = context;
    child_signal(&cell->child, SIGKILL);
    close_streams(cell);
}

void cell_discard(struct cell *cell) {
    /* One that has not said its pid exits by itself when it finds its socket closed. */
    if (cell->child.pid == 0) {
        cell_free(cell);
        return;
    }
    cell->discarded = true;
    watch_change(&cell->socket.watch, EPOLLONESHOT);
    cell->socket.readable = kill_now;
    timer_start(&cell->timer, cell->loop, KILL_DELAY_MS, kill_now, cell);
}
