/* The frame layout, as far as C needs it: that the header is sound and its buffers lie inside the bytes.
 * frame.md describes the whole format. */
#pragma once

#include "base/hash.h"
#include "schemas/wire.h"

enum {
    FRAME_ADDITION_START = 83, /* the bytes of an addition up to the end of its base's id */
};

/* Whether `start` is that of an addition. If so, gives the id of the version that it adds rows to. */
bool frame_base(struct span start, struct hash *ret);

/* Checks `bytes`, which must not change meanwhile, and gives the header's packed `summary` map. */
int frame_check(struct span bytes, struct span *ret_summary, struct error *err);
