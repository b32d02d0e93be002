/* What the supervisor, a zygote and its cells say to each other. None of it is stored or public.
 *
 * A message is a `struct cell_header` and `len` bytes of payload, on a Unix stream socket. Descriptors travel
 * as SCM_RIGHTS with the header's first byte. Payloads are msgpack unless they say otherwise. */
#pragma once

#include <stdint.h>

struct cell_header {
    uint32_t kind;
    uint32_t len;
};

enum {
    /* The socket, in a zygote and in a cell. A zygote's stdout and stderr lead to the supervisor's log. */
    CELL_SOCKET_FD = 3,
    CELL_MAX_FDS = 250,
    /* If the kernel refuses a thread to a cell that has fewer than this, something else has probably used
     * them up. */
    CELL_FEW_THREADS = 32,
};

/* The tests that play a hostile cell spell these numbers out, so new kinds go last. */
enum cell_message {
    /* To a zygote, first: {policies: [JSON text], full: bool, huge_pages: bool, tuning: bool,
     * landlock_abi: int, private_paths: [str], libraries: [str]}. The policies share one environment. The
     * zygote imports `libraries` besides their `preload`. `full` also imports their
     * `preload_on_demand`. Without `tuning`, the zygote skips every optional measure. `landlock_abi` is
     * the one to use, 0 for none. No cell may be able to read `private_paths`. */
    ZYGOTE_CONFIGURE = 1,
    /* From a zygote, once it can fork: {versions: {python, numpy, pandas, …}, loadable: [str]}, where
     * `loadable` has the installed libraries that its policies list and that it has not imported; and what
     * else `doctor` shows of it. */
    ZYGOTE_READY,
    /* To a zygote: the path of the new cell's scratch folder, as bare text, with three descriptors: its
     * socket, stdout and stderr. There is no answer. The cell is forked with CLONE_PARENT, as the
     * supervisor's child. */
    ZYGOTE_FORK,

    /* From a zygote or a cell that cannot start or go on, and then exits: why, as bare text. */
    CELL_BROKEN,
    /* From a cell, first, once it is confined: its pid, as a bare int32_t. */
    CELL_HELLO,
    /* To a spare while the worker is idle: touch what a job will need, stopping as soon as another message
     * waits. The payload is the bare `struct page_run`s that an earlier spare touched, if they are known. The
     * answer, unless it was stopped, is CELL_WARMED, with no payload. */
    CELL_WARM,
    CELL_WARMED,

    /* To a cell: {code, policy, seed, params: map or nil, frames: [variable], limits: {all four}, threads:
     * int, quiet: bool}, with one read-only descriptor per frame. `quiet` marks a replay: no
     * preview, no artifacts. The cell scans and compiles the code, and runs it only after CELL_GO.
     * `files` is the job's field or nil, and the descriptors of its stored files follow the frames'. `pick`
     * is nil, or asks for CELL_PICK. `compiled` is false; true, which asks for CELL_COMPILED; or a bin with
     * the bytes of one, which stand in for the scan and the compiler.
     */
    CELL_JOB,
    /* To a cell, in place of a job: {call, args, inputs: int, limits}, with that many read-only descriptors
     * and perhaps one more to write to. It runs `paddock_cell.calls.CALLS[call]`, and answers as for a job.
     * After an answer of "ok" the cell takes another call, but never a job. */
    CELL_CALL,

    /* From a cell, as it happens: one event. */
    CELL_EVENT,
    /* From a cell that is dying of SIGXCPU or of a fault: the job's line that was running, as a bare int32_t.
     * The supervisor sends SIGXCPU at every limit that it enforces, and SIGKILL a moment later. */
    CELL_LINE,
    /* From a cell, at most once: the job's value. */
    CELL_VALUE,
    /* From a cell: a str, the file's name, and then a bin. */
    CELL_ARTIFACT,
    /* From a cell, last: {ending, error: map or nil, preview: str, suspect_line: int or nil}. `ending` is one
     * of ok, error, rejected, denied; memory, output or threads, for a limit that the cell met, after an
     * event that names it; or refused, for a call's `Refused`. The cell then sleeps, so that the supervisor
     * can read its usage and reply before paying for its exit. */
    CELL_RESULT,

    /* To a cell that has its job, with no payload: the job is claimed, and its code may run. */
    CELL_GO,
    /* From a cell whose job has frames, once they are open: its private memory in bytes, as a bare int64_t.
     * Pages that the job writes in a frame take no new address space, so the supervisor limits growth from
     * this figure. */
    CELL_FRAMES_OPEN,
    /* From a zygote, once, when its tuning is over: {measure: nil where it is on, or why it is off}. */
    ZYGOTE_TUNED,
    /* From a cell whose folder may not be empty, just before the job's code runs: what the folder holds, as
     * the bare bytes of base/snapshot.h. */
    CELL_SNAPSHOT,

    /* To a zygote: {folder, may_fork}, with three descriptors as for ZYGOTE_FORK. It forks the first cell of
     * a family, whose CELL_HELLO comes with its seccomp listener if it has one. A chain cell's CELL_JOB also
     * has `id`, and `then`, an `enum step_end`. Its CELL_RESULT also has `obstacle`, an `enum fork_obstacle`.
     */
    ZYGOTE_FORK_CHAIN,
    /* To a chain cell, before its first job: the name of its folder within the family's, as bare text, with a
     * descriptor of its /proc/self/maps. */
    CELL_ENTER,
    /* To a frozen cell: a ticket, as a bare int64_t, with three descriptors as for ZYGOTE_FORK. There is no
     * answer. The fork sends no CELL_HELLO, and gives the ticket to confine_announce instead. */
    CELL_FORK,

    /* From a cell: one of the reply's notes, as bare text. */
    CELL_NOTE,
    /* From a cell whose job has run: {library: version or nil}, in place of ZYGOTE_READY's `versions`. */
    CELL_VERSIONS,
    /* From a cell whose job's code has run, at most once: what the checks are to judge. */
    CELL_PICK,
    /* From a cell whose job asks for it, before any of that job's code runs: bare bytes for the `compiled` of
     * a later job, or none. */
    CELL_COMPILED,
};

struct page_run {
    uint64_t start, len;
    uint64_t written; /* 0 if they were only read */
};

/* A pick does not count as output. It may hold the value for each check, and some variables besides. */
static inline uint64_t cell_most_pick_bytes(double output_limit) {
    double most = 2 * output_limit + (64 << 20);
    return most < UINT32_MAX ? (uint64_t)most : UINT32_MAX;
}

/* What a chain cell does after a step that ended ok. */
enum step_end {
    STEP_THEN_DIE,
    STEP_THEN_WAIT,   /* for the next step */
    STEP_THEN_FREEZE, /* It gets ready to be forked, and can also still run the next step itself. */
};

/* Why a chain cell cannot be forked: the forks would lack this, or would all share it. */
enum fork_obstacle {
    OBSTACLE_NONE,
    OBSTACLE_THREAD,
    OBSTACLE_SHARED_MAPPING,
    OBSTACLE_PIPE,
    OBSTACLE_NAMELESS_FILE,
    OBSTACLE_LISTING,
    OBSTACLE_CLOSED_STREAM,
    OBSTACLE_COUNT,
};
