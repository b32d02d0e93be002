/* The files of a job that ended at a limit. Its cell had no chance to send them, so the supervisor reads
 * them from the cell's folder. */
#pragma once

#include "worker/supervisor/job/report.h"

/* Adds, as artifacts, each file that the job made or changed, that the report lacks, and that still fits in
 * its output limit. It looks at no more than `most_files`. */
void salvage_files(struct report *report, const char *folder, int64_t most_files);
