/* The kernel's layers around a cell: rlimits, Landlock and seccomp. */
#pragma once

#include "base/error.h"
#include "worker/confine/options.h"

/* In the zygote, once, after its imports and with one thread: all that need not be done again for each cell.
 * From here on it has no capabilities and only a cell's system calls, but it can still read any file,
 * receive descriptors and clone(CLONE_PARENT | …). SIGSYS is taken: a signal handler's `sa_mask` must leave
 * it out. */
int confine_prepare(const struct confine_options *options, struct error *err);

/* In a new cell, once its socket, stdout and stderr are in place: closes every other descriptor, enters
 * `scratch` and confines the process for good. It dies with the supervisor from then on. */
int confine_cell(const char *scratch, struct error *err);
