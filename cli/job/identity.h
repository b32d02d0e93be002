/* What makes two jobs the same, whichever client sent them. client/paddock/identity.py has the same rules. */
#pragma once

#include "base/buf.h"

#include <jansson.h>

/* The id of a sweep's point, from the sweep's id and the point's packed `params`. To be freed. `counts` is a
 * JSON object, empty at first, in which this function counts points so that equal ones get different ids. */
char *identity_point_id(const char *prefix, struct span params, json_t *counts);

/* Gives a point's id the value under which the point is sent again after it was cancelled. */
void identity_advance_point_id(char *id);

/* The digests of the job as the command line writes it and as the Python client does, with a space between.
 * To be freed. */
char *identity_digests(struct span message);
