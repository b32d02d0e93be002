/* The supervisor's handle on one cell: its process, socket, pipes and scratch folder, from fork to removal.
 */
#pragma once

#include "worker/supervisor/process/usage.h"
#include "worker/supervisor/process/zygote.h"

enum cell_state {
    CELL_FORKING,
    CELL_COLD,
    CELL_WARMING,
    CELL_WARM_SPARE,
    CELL_RUNNING,
    CELL_DEAD,
};

struct cell;

/* Set by the cell's owner, which is first its pool and then an execution. */
struct cell_hooks {
    /* The cell's state changed, or it is running and its socket has bytes for the owner to read. */
    void (*on_event)(void *context, struct cell *cell);
    void *context;
};

struct cell {
    struct loop *loop;
    enum cell_state state;
    struct cell_hooks hooks;
    struct child_socket socket;
    int pipes[2]; /* its stdout and stderr */
    char *scratch;

    /* For a chain cell. A fork of a frozen cell is not believed when it says its pid. `freed` runs just
     * before the handle is freed, and may take `scratch`. */
    bool has_run_job_code;
    void (*freed)(void *context);
    void *freed_context;

    /* Once it is dead. */
    int exit_status;
    char *broken; /* why it said that it cannot start, if it did */

    struct child child;
    clockid_t cpu_clock;
    int status_file;
    int64_t inherited_bytes;
    struct rusage final_usage;
    struct inbox inbox;
    struct timer timer;
    bool discarded;

    /* For its pool. */
    struct cell *next;
    bool is_tuned; /* Its zygote still runs, and had finished its tuning when it forked this cell. */
};

int cell_fork(struct loop *loop, struct zygote *zygote, const char *scratch_root, struct cell_hooks hooks,
              struct cell **ret, struct error *err);

/* The parts of cell_fork, for a caller that has the process forked and gives it a folder by itself. It sends
 * `theirs` with its request, and closes them. */
struct cell *cell_new(struct loop *loop, struct cell_hooks hooks);
int cell_open_streams(struct cell *cell, int theirs[static 3]);
void cell_set_pid(struct cell *cell, pid_t pid);

/* `pages` is the payload of CELL_WARM. */
void cell_warm(struct cell *cell, struct span pages);

/* The cell's usage so far; both also work after its death. The peak leaves out what it inherited from its
 * zygote. */
int64_t cell_cpu_ns(const struct cell *cell);
struct usage cell_usage(const struct cell *cell);

/* Measures its folder as tree_measure does, and adds what usage_deleted_files finds. */
struct tree_size cell_scratch_size(const struct cell *cell, struct tree_size enough, bool mapped);

/* Gives the cell up. It is killed, and once it is dead its folder is removed and it is freed. */
void cell_discard(struct cell *cell);

/* Removes a folder, on a thread unless it is empty, and frees `path`. It does nothing with NULL. */
void cells_remove_folder(struct loop *loop, char *path);

/* Turns the loop until the folders of all dead cells are gone. */
void cells_await_removal(struct loop *loop);
