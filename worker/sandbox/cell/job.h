/* CELL_JOB: the steps of a job, in order. */
#pragma once

#include "worker/sandbox/supervisor_socket.h"

_Noreturn void job_run(const struct message *message);

/* Takes paddock's own `source` through a job's steps, in a copy of the job's namespace, and sends nothing. A
 * failure leaves its Python exception set. */
void job_rehearse(struct span source);
