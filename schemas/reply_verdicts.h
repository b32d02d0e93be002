/* The verdicts in a reply, for lists of jobs that have no room for the reasons. */
#pragma once

#include "schemas/wire.h"

/* Packs a map from each check that the packed reply reports to its verdict, such as {lookahead: "leak"}. */
void reply_put_verdicts(struct buf *out, struct span reply);
