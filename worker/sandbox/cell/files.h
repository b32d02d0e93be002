/* The files that a job brings. paddock_cell/modules.py serves its modules, and paddock_cell/files.py writes
 * its folder. Each function returns -1 with a Python exception set. */
#pragma once

#include "worker/sandbox/runtime.h"

#include "schemas/job_files.h"
#include "worker/sandbox/scan/scan.h"

/* Reads a CELL_JOB's `files` into `ret`, of which only the members about files are then set. */
void files_read(struct wire_item files, struct job *ret);

/* Lets import statements name the job's modules. Call it before anything is scanned. */
int files_declare_modules(const struct job *job);

/* Scans each module, adding to `report`, and compiles the tree that was scanned. */
int files_compile_modules(const struct job *job, const struct ready_policy *ready,
                          struct scan_report *report);

/* Writes the files in the job's folder. `stored` has a descriptor for each stored file, and those are closed.
 */
int files_write(const struct job *job, const struct policy *policy, PyObject *frames, const int *stored);
