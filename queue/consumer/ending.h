/* What finish.lua is told about one job. */
#pragma once

#include "queue/consumer/local_job.h"

/* Whether the job's reply may be stored only while Redis has room to spare. */
bool ending_needs_room(const struct local_job *job);

/* Adds the arguments for a job whose reply is packed. */
void ending_add(struct request *request, const struct local_job *job);
