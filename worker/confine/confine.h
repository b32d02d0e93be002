/* The kernel's layers around a cell: rlimits, Landlock and seccomp. */
#pragma once

#include "schemas/limits.h"

/* The Landlock ABI that paddock can use on this host, or 0 where there is none. */
int confine_landlock_abi(void);

struct confine_options {
    int landlock_abi;              /* at most confine_landlock_abi(); 0 does without */
    const char *const *read_paths; /* Python's own files and the policy's; the system's are added here */
    size_t read_path_count;

    /* Called from a SIGSYS handler, on the thread whose call was refused, so it must be async-signal-safe.
     * `rule` is "network", "process", "signal" and so on; `call` is the system call's name. */
    void (*on_denial)(const char *rule, const char *call);
};

/* In the zygote, once, after its imports and with one thread: all that need not be done again for each cell.
 * Afterwards the zygote can still receive descriptors, close them and clone(CLONE_PARENT | …). */
int confine_prepare(const struct confine_options *options, struct error *err);

/* In a new cell, once its socket, stdout and stderr are in place: closes every other descriptor, enters
 * `scratch` and confines the process for good. It dies with the supervisor from then on. */
int confine_cell(const char *scratch, struct error *err);

/* In a cell, once its frames are mapped and before any job code: lowers its rlimits, soft and hard, to what it
 * holds and has used so far plus `limits`. No one file may pass `file_mb`. The CPU limit is a backstop, a
 * little past the one that the supervisor enforces. */
int confine_limits(const struct limits *limits, double file_mb, struct error *err);
