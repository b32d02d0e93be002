/* CELL_COMPILED: a job's scanned code, as one cell passes it to later ones through the supervisor. */
#pragma once

#include "worker/sandbox/interpreter.h"

/* Sends exactly one message, which is empty where a copy of the code would not do. */
void compiled_send(PyObject *code, int suspect_line);

/* The code in such a message, or NULL with an exception. */
PyObject *compiled_load(struct span message, int *ret_suspect_line);
