/* How the runtime layer refuses something that job code tried. */
#pragma once

#include "worker/sandbox/interpreter.h"

/* Sends a `runtime` event with the job's current line, and raises `type` with `message`. A job that ends on
 * that exception, or on one that it caused, is `denied`, with `hint` in its error. Returns NULL. */
PyObject *deny(PyObject *type, const char *rule, const char *subject, const char *message, const char *hint);

/* The same for a line whose frame is gone. */
PyObject *deny_at(int64_t line, PyObject *type, const char *rule, const char *subject, const char *message,
                  const char *hint);
