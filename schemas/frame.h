/* The frame layout, as far as C needs it: that the header is sound and its buffers lie inside the bytes.
 * frame.md describes the whole format. */
#pragma once

#include "schemas/wire.h"

/* Checks `bytes`, which must not change meanwhile, and gives the header's packed `summary` map. */
int frame_check(struct span bytes, struct span *ret_summary, struct error *err);
