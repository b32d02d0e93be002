/* Arranges a zygote's heap so that its cells write to few of its pages. Each first write costs a fault and a
 * copy, which is most of what a short job in a new process costs. */
#pragma once

/* Makes every live object immortal, so that using one no longer writes its reference count. Python 3.11 has
 * no such objects, and there it only hides them from the collector. */
void heap_freeze(void);

/* Fills the gaps in Python's heap and in malloc's, which lie all over them. */
void heap_plug_gaps(void);

/* After that, and after huge_pages_absorb: makes what a cell allocates first come from one new huge page. The
 * zygote itself must not allocate from then on. */
void heap_open_nursery(void);
