/* Telling whether two messages say the same, however their writers ordered maps and sized numbers. */
#pragma once

#include "base/hash.h"

/* Of a checked msgpack value. */
struct hash digest_value(struct span packed);

/* Of a message that job_parse accepted. Its nil fields do not count, nor do `id`, `v` and `live`, which
 * change nothing about what it does. */
struct hash digest_job(struct span message);
