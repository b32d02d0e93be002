/* A cell's resource limits. confine_limits sets them. */
#pragma once

#include "base/error.h"

#include <sys/resource.h>

/* In a cell, before Landlock hides /proc: opens the file that tells the size of its address space, and
 * returns its descriptor, which must stay open until confine_limits. */
int rlimits_open_statm(struct error *err);

/* In a chain cell: from now on confine_limits sets neither the memory limit nor the CPU limit, and returns 0.
 */
int rlimits_leave_to_supervisor(struct error *err);

/* prlimit on this process, past the filter. Async-signal-safe. Returns 0 or a negative errno. */
int rlimits_change(int resource, const struct rlimit *wanted, struct rlimit *ret_old);
