/* The embedded CPython. This header comes first in every file that uses Python.h. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/error.h"

/* The file name that job code is compiled under, by which its frames are told from a library's. */
#define JOB_FILENAME "<job>"

/* Starts path_python()'s interpreter, isolated from the environment, in UTF-8 mode, with a fixed hash seed and
 * paddock's own packages on sys.path. It imports none of them. */
int interpreter_start(struct error *err);

/* For CLEANUP. */
static inline void drop_reference(PyObject **object) {
    Py_XDECREF(*object);
}
