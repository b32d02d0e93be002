/* The kernel's layers around a cell: rlimits, Landlock and seccomp. */
#pragma once

#include "schemas/limits.h"

/* The Landlock ABI that paddock can use on this host, or 0 where there is none. */
int confine_landlock_abi(void);

struct confine_options {
    int landlock_abi;              /* at most confine_landlock_abi(); 0 does without */
    const char *const *read_paths; /* Python's own files and the policy's; the system's are added here */
    size_t read_path_count;

    /* What no cell may read: the scratch root, the frame cache, the config, Redis's password and key files.
     * Landlock cannot leave a hole in a readable folder, so a set-up in which one of these lies in a readable
     * path is refused. */
    const char *const *private_paths;
    size_t private_path_count;

    /* Called from a SIGSYS handler, on the thread whose call was refused, so it must be async-signal-safe.
     * `rule` is "network", "process", "signal", "file", "limit" or "syscall"; `call` is the system call's
     * name. Only cells call it, and only for calls that no library makes in passing. */
    void (*on_denial)(const char *rule, const char *call);
};

/* In the zygote, once, after its imports and with one thread: all that need not be done again for each cell.
 * From here on it has no capabilities and only a cell's system calls, but it can still read any file,
 * receive descriptors and clone(CLONE_PARENT | …). SIGSYS is taken: a signal handler's `sa_mask` must leave
 * it out. */
int confine_prepare(const struct confine_options *options, struct error *err);

/* In a new cell, once its socket, stdout and stderr are in place: closes every other descriptor, enters
 * `scratch` and confines the process for good. It dies with the supervisor from then on. */
int confine_cell(const char *scratch, struct error *err);

/* In a cell, once its frames are mapped and before any job code: lowers its rlimits, soft and hard, to what
 * it holds and has used so far plus `limits`. No one file may pass `file_mb`. The CPU limit is a backstop, a
 * little past the one that the supervisor enforces. Call it once for each job. It returns how many bytes of
 * private memory the cell has now, or a negative errno. */
int64_t confine_limits(const struct limits *limits, double file_mb, struct error *err);
