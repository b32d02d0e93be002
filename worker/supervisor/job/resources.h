/* Judges a cell's use of memory, threads and disk: whether the job passed a limit, and whether the host ran
 * short. Each function that gives a reason other than STOP_NONE also fills `detail` for stop_reason_record.
 */
#pragma once

#include "worker/supervisor/job/assignment.h"
#include "worker/supervisor/job/report.h"
#include "worker/supervisor/job/stop_reason.h"

/* The cell enforces both limits itself where it can. This finds pages written in frames, and threads that
 * were started without the C library. */
enum stop_reason resources_check_usage(struct usage usage, const struct assignment *assignment,
                                       const struct report *report, struct error *detail);

/* `mapped` is as for usage_deleted_files. */
enum stop_reason resources_check_scratch(const struct cell *cell, const struct policy *policy, bool mapped,
                                         struct error *detail);

/* For a job that failed. If the scratch disk was full while it ran, either the job filled it, which gives
 * STOP_SCRATCH, or the host had too little room, which sets `fault`. */
enum stop_reason resources_check_disk(const struct cell *cell, const struct policy *policy,
                                      int64_t started_ns, struct host_fault *fault, struct error *detail);
