/* A pick: what the checks are to judge of a job's value and variables. paddock_cell/calls.py describes it. */
#pragma once

#include "worker/sandbox/interpreter.h"

#include "schemas/wire.h"

/* Sends the pick that a CELL_JOB's `pick` asks for. Where that fails it sends none, and the job goes on. */
void pick_send(struct wire_item job, PyObject *value);
