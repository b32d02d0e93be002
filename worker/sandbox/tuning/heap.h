/* Arranges a zygote's heap so that its cells write to few of its pages. Each first write costs a fault and a
 * copy, which is most of what a short job in a new process costs. */
#pragma once

#include "base/error.h"

/* Fills the free gaps that lie all over Python's heap and malloc's, so that new objects lie side by side.
 * Fails where an allocator is not the one that this code knows. */
int heap_fill_gaps(struct error *err);

/* Opens the nursery: an untouched huge page at the top of the heap, from which a cell's first allocations
 * come. Call it after heap_fill_gaps and huge_pages_absorb. The zygote itself must not allocate from then on.
 */
int heap_open_nursery(struct error *err);

/* For a cell whose job may allocate very little. Its nursery then starts on small pages, since clearing a
 * huge one costs as much as some 80 faults. */
void heap_expect_little(void);
