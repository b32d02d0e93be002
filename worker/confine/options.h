/* How a zygote's cells are to be confined. */
#pragma once

#include <stddef.h>

struct confine_options {
    int landlock_abi;              /* at most landlock_offered_abi(); 0 does without */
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
