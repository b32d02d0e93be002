/* Data files that the build compiles in: Lua scripts, policies and the dashboard's page. */
#pragma once

#include "base/buf.h"

struct embedded_file {
    const char *path;  /* from the top of the source tree, as in "worker/policies/strict.json" */
    struct span bytes; /* followed by a NUL */
};

/* Sorted by path, and ended by a NULL path. */
extern const struct embedded_file embedded_files[];

/* An absent span where there is no such file. */
struct span embedded(const char *path);
