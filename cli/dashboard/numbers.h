/* The numbers in a job's value, of which the page charts one as the run's score. */
#pragma once

#include "schemas/wire.h"

/* Makes each packed reply's `value` a map where it is a short Series that is not indexed by time, or a dict
 * with numbers for keys. Python is started for that, once, and only where there is such a value. */
void numbers_unfold(struct buf *replies, size_t count);

/* Packs a map of the reply's first 32 finite numbers. A value that is one number is called "value", and one
 * in a nested dict has a name such as "test.sharpe". */
void numbers_put(struct buf *out, struct wire_item reply);
