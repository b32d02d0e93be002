/* Which files a cell may open. */
#pragma once

#include "base/error.h"
#include "worker/confine/options.h"

/* The Landlock ABI that paddock can use on this host, or 0 where there is none. */
int landlock_offered_abi(void);

/* In the zygote: opens each readable path once, for all its cells. */
int landlock_prepare(const struct confine_options *options, struct error *err);

/* After the zygote has dropped its capabilities: fails where that has put a readable path out of reach. */
int landlock_check_reach(struct error *err);

/* In a cell: opens its own /proc/self/maps, from which threadpoolctl learns what is loaded, and returns the
 * descriptor. It must stay open: procfs makes a new inode, which no rule names, for a file that nobody holds.
 */
int landlock_open_maps(struct error *err);

/* Then: leaves the cell all these to read, and its working folder to write. */
int landlock_enter(struct error *err);
