/* CELL_JOB: the steps of a job, in order. */
#pragma once

#include "worker/sandbox/cell/ending.h"
#include "worker/sandbox/supervisor_socket.h"

/* An ordinary job starts with {0}, and frees none of this: its cell ends with it, and freeing would only
 * dirty more pages. */
struct job_run {
    bool is_step;     /* of a chain. The caller has set its limits, and gives `frames`. */
    PyObject *frames; /* by variable, with those of earlier steps */

    PyObject *tree, *code, *value;
    struct ending ending;
};

/* Does all but send `run->ending`. It does not return where the job fails before its code runs. */
void job_run(const struct message *message, struct job_run *run);

/* Lowers the rlimits to those of `job`, and returns what exhaustion_set_limits does. */
int64_t job_set_limits(struct wire_item job);

/* Takes paddock's own `source` through a job's steps, in a copy of the job's namespace, and sends nothing. A
 * failure leaves its Python exception set. */
void job_rehearse(struct span source);
