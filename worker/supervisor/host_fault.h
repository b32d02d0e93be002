/* A failure that the worker's host caused and the job did not, such as a full disk. Only the supervisor's own
 * system calls can establish one; nothing that a cell says is taken as proof. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    /* A disk with less free space than this counts as full. */
    HOST_LEAST_FREE_BYTES = 256 << 10,
};

/* Starts as {0}, which means that there is no fault. */
struct host_fault {
    struct error why;
    uint64_t scratch_bytes; /* the free space that the job needs on the scratch disk, if that was the cause */
    uint64_t cache_bytes;   /* the size of the frame that did not fit in the cache, if that was the cause */
};

static inline bool host_fault_is_set(const struct host_fault *fault) {
    return fault->why.text[0] != '\0';
}
