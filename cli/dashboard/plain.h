/* Users' packed values, made fit for a browser's JSON.
 *
 * What that cannot hold becomes text: NaN, an integer past 2^53, a timestamp, a key that is no string. Bytes,
 * other extension values and whatever is over `most_bytes` become a description with a hash, such as
 * "<a list, 90000 bytes, hash 3fa9c2d1>", so that two which differ still read differently. */
#pragma once

#include "schemas/wire.h"

void plain_put(struct buf *out, struct wire_item value, size_t most_bytes);

/* The same, but in a map the limit is for each member, and those past the first 200 are summed up as one. */
void plain_put_members(struct buf *out, struct wire_item value, size_t most_bytes);
