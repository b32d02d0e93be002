/* What a running cell uses, as /proc shows it. The cell has no say in these figures. */
#pragma once

#include "base/tree.h"

#include <stdbool.h>
#include <sys/types.h>

/* All are 0 for a process that has ended. */
struct usage {
    int64_t peak_bytes;    /* the most that has been resident */
    int64_t private_bytes; /* what is resident now and belongs to no file */
    int64_t threads;
    int64_t mapped_bytes; /* its address space */
};

/* Opens the process's status file, for usage_read. */
int usage_open(pid_t pid);
struct usage usage_read(int status_file);

int usage_open_maps(pid_t pid);
int64_t usage_count_mappings(pid_t pid);

/* How many pages it has touched for the first time, or has had copied, since it was forked. */
int64_t usage_page_faults(pid_t pid);

/* What it has resident that belongs to no file, with each page divided among the processes that share it; -1
 * where the kernel does not say. This is slow for a large process, and safe on any thread. */
int64_t usage_share_bytes(pid_t pid);

/* Adds up the files that were in the folder `scratch` and have no name any more, but that take room because
 * the process has them open. With `mapped` it also finds those that are only mapped, which takes much longer.
 */
struct tree_size usage_deleted_files(pid_t pid, const char *scratch, bool mapped);
