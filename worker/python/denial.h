/* How the runtime layer refuses something that job code tried. */
#pragma once

#include "worker/python/interpreter.h"

/* Sends a `runtime` event with the job's current line, and raises `type` with `message`. A job that ends on
 * that exception, or on one that it caused, is `denied`, with `hint` in its error. Returns NULL. */
PyObject *deny(PyObject *type, const char *rule, const char *subject, const char *message, const char *hint);

/* The same for a call that the kernel is sure to refuse, but only after a wait or without an exception. The
 * event is the caller's to send. */
PyObject *raise_denial(PyObject *type, const char *message, const char *hint);
