/* The embedded CPython. This header comes first in every file that uses Python.h. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/buf.h"
#include "base/error.h"

/* The file name that job code is compiled under, by which its frames are told from a library's. */
#define JOB_FILENAME "<job>"

/* Starts path_python()'s interpreter, isolated from the environment, in UTF-8 mode, with a fixed hash seed
 * and paddock's own packages on sys.path. It imports none of them. */
int interpreter_start(struct error *err);

/* For CLEANUP. */
static inline void drop_reference(PyObject **object) {
    Py_XDECREF(*object);
}

/* Marks a variable that holds a new reference, or NULL. */
#define OWNED CLEANUP(drop_reference)

/* Clears the pending exception and returns it, with its traceback attached. */
PyObject *exception_take(void);

/* Turns the pending exception into an error that starts with `doing`. */
int fail_python(struct error *err, const char *doing);

/* `from module import name`. */
PyObject *import_from(const char *module, const char *name);

/* Borrows a str's UTF-8. Absent for NULL, for any other type, and for text with lone surrogates. */
struct span span_of_str(PyObject *text);
PyObject *str_of_span(struct span text);

static inline struct span span_of_bytes(PyObject *bytes) {
    return span_at(PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes));
}
