/* What this host lets the process use, with its cgroup's limits taken into account. */
#pragma once

#include <stdint.h>

int host_cores(void);
uint64_t host_memory_bytes(void);
