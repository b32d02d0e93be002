/* A job's `params`, as its reply's provenance shows them. */
#pragma once

#include "schemas/job.h"

/* Appends them, or their hash where they are large or a stock decoder might refuse them. */
void job_params_put(struct buf *out, const struct job *job);
