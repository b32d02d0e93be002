/* The points of a sweep: every combination of the values that --grid lists. */
#pragma once

#include "base/string_list.h"
#include "cli/command.h"

enum {
    GRID_MAX_POINTS = 100000,
};

/* Starts as {0}. */
struct grid {
    struct strings keys;
    struct strings *values; /* for each key, as typed */
    size_t points;
};

int grid_read(struct grid *grid, const struct args *args, struct error *err);

/* Packs the value that key number `axis` has at `point`. The last key changes fastest. */
void grid_put_value(struct buf *out, const struct grid *grid, size_t point, size_t axis);

void grid_free(struct grid *grid);
