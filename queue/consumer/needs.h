/* What a job needs of a worker: its policy, its limits and the features that it uses. The scripts keep a job
 * from the workers that do not offer all of these. queue/lua/lib/needs.lua gives the format. */
#pragma once

#include "queue/redis/request.h"
#include "schemas/job.h"

/* Adds the job's needs as one argument of a script. */
void needs_add(struct request *request, const struct job *job);

/* Adds the features that this worker offers as one argument. */
void needs_add_offered_features(struct request *request);

/* Fails, naming what is lacking, unless a worker with this `offer` can run the job. It must agree with
 * `can_run` in needs.lua, or a job that it declines would be handed to the same worker again. */
int needs_check(struct span offer, const struct job *job, struct error *err);
