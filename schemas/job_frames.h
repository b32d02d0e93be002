/* A job's `frames` field, for job.c. */
#pragma once

#include "schemas/job.h"

/* Fills `job->frames` and `job->frame_count` from a checked value. */
int job_frames_parse(struct wire_item map, struct job *job, struct error *err);
