/* Puts a check's verdict in a job's outcome. */
#pragma once

#include "schemas/job.h"
#include "schemas/reply.h"

/* `verdict` is the packed map for the reply. A leak also becomes an event, at `suspect_line` unless that is
 * 0.
 */
void verdict_set(struct outcome *outcome, enum check check, struct span verdict, int64_t suspect_line);

/* Gives `unchecked` for each check that the job asks for and that has no verdict yet. */
void verdicts_set_unchecked(struct outcome *outcome, const struct job *job, const char *reason);
void verdict_set_unchecked(struct outcome *outcome, enum check check, const char *reason);
