/* Folders that someone else filled. Links are never followed, and depth is no obstacle. */
#pragma once

#include <stdint.h>

struct tree_size {
    uint64_t bytes;
    uint64_t entries;
};

/* Adds up what lies under `path`, stopping once either figure passes `enough`. What cannot be counted, being
 * unreadable or nested over 32 deep, counts as more entries than enough. */
struct tree_size tree_measure(const char *path, struct tree_size enough);

/* Removes `path` and all under it, whatever their modes. Returns 0 or a negative errno. */
int tree_remove(const char *path);
