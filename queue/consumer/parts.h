/* Cutting a message into the parts that its record is made of, so that what a run's jobs share is stored
 * once. */
#pragma once

#include "queue/redis/request.h"

/* Adds the job's `parts`, which schemas/keys.md describes, as one argument of a script. `message` must be one
 * that job_parse accepts. */
void parts_add(struct request *request, struct span message);
