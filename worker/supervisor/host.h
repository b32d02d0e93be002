/* What this host lets the process use, with its cgroup's limits taken into account. */
#pragma once

#include "base/error.h"
#include "base/io.h"

#include <stdint.h>

int host_cores(void);
uint64_t host_memory_bytes(void);

/* The most threads that each of `slots` jobs can have at once while the worker can still fork, and hold its
 * checkpoints, under its cgroup's pids.max. It is 0 where there is no such limit. */
int64_t host_threads_per_slot(int slots);

/* The most checkpoints that can be held, each a process with a few descriptors in the supervisor. */
int64_t host_most_checkpoints(void);

/* Looks at the scratch disk, which `path` is on, and remembers when it was last found full. */
struct disk_space host_scratch_space(const char *path);

/* Whether any look since then found it full. Room may be made between a job's failure and the look that the
 * failure brings, as another job ends or spilled frames are evicted. */
bool host_scratch_was_full(int64_t since_ns);

/* These try it now. The kernel counts threads and processes against the same limits. */
int host_try_thread(struct error *err);
int host_try_descriptors(struct error *err);
