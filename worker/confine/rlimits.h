/* A cell's resource limits. */
#pragma once

#include "schemas/limits.h"

#include <sys/resource.h>

/* In a cell, before Landlock hides /proc: opens the file that tells the size of its address space, and
 * returns its descriptor, which must stay open until rlimits_set. */
int rlimits_open_statm(struct error *err);

/* In a cell, once its frames are mapped and before any job code: lowers its rlimits, soft and hard, to what
 * it holds and has used so far plus `limits`. No one file may pass `file_mb`. The CPU limit is a backstop, a
 * little past the one that the supervisor enforces. Call it once for each job. It returns how many bytes of
 * private memory the cell has now, or a negative errno. */
int64_t rlimits_set(const struct limits *limits, double file_mb, struct error *err);

/* In a chain cell: from now on rlimits_set sets neither the memory limit nor the CPU limit, and returns 0.
 */
int rlimits_leave_to_supervisor(struct error *err);

/* prlimit on this process, past the filter. Async-signal-safe. Returns 0 or a negative errno. */
int rlimits_change(int resource, const struct rlimit *wanted, struct rlimit *ret_old);
