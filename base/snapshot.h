/* Tells which files of a folder are new or changed since an earlier moment.
 *
 * A snapshot is a sorted array of 64-bit fingerprints, one for each file. Any bytes are safe to read as one.
 * Only regular files count, down to 32 folders deep, and links are never followed. */
#pragma once

#include "base/buf.h"

/* Replaces what `out` held. It returns once any later write to a file is sure to show. */
void snapshot_take(const char *folder, struct buf *out);

/* Is given an open file and its path in the folder, as printable UTF-8. False ends the walk. */
typedef bool snapshot_visitor(void *context, int fd, uint64_t size, struct span path);

/* Visits, in the order of their names, the files that are not as `snapshot` has them. */
void snapshot_each_change(const char *folder, struct span snapshot, snapshot_visitor *visit, void *context);
