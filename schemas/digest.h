/* Telling whether two messages say the same, however their writers ordered maps and sized numbers. */
#pragma once

#include "base/hash.h"

/* Of a checked msgpack value. */
struct hash digest_value(struct span packed);

/* Of a message that job_parse accepted. Its `id`, its `v` and its nil fields do not count. */
struct hash digest_job(struct span message);
