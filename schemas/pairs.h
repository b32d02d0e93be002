/* A msgpack map in the making, whose keys are strings. Starts as {0}. */
#pragma once

#include "base/string_list.h"

struct pairs {
    struct strings keys;
    struct buf *values; /* packed, one per key */
};

/* An empty buffer to pack the value of `key` into, in place of any before. It is good until the next call. */
struct buf *pairs_set(struct pairs *pairs, struct span key);
struct buf *pairs_at(struct pairs *pairs, const char *key);

void pairs_put(struct buf *out, const struct pairs *pairs);
void pairs_free(struct pairs *pairs);
