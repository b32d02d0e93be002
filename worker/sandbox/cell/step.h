/* CELL_JOB in a chain cell: a job that starts from what earlier steps left, and may leave it to later ones.
 */
#pragma once

#include "worker/sandbox/supervisor_socket.h"

/* Returns only where the job ended ok, and the supervisor wants its state. */
void step_run(const struct message *message);
