/* Counts the files that a job has mapped with MAP_SHARED, as np.memmap and SQLite's write-ahead log do. A
 * fork would go on reading and writing its parent's copy through such a mapping. allocators.c reports each
 * call. */
#pragma once

#include <stdbool.h>

void shared_mappings_add(const void *address);
void shared_mappings_remove(const void *address);

/* Forgets those that the zygote's libraries made. */
void shared_mappings_reset(void);

bool shared_mappings_exist(void);
