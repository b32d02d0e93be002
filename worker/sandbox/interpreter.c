#include "worker/sandbox/interpreter.h"

#include "base/paths.h"

static PyStatus start_in_utf8_mode(void) {
    PyPreConfig config;
    PyPreConfig_InitIsolatedConfig(&config);
    config.configure_locale = 1;
    config.utf8_mode = 1;
    return Py_PreInitialize(&config);
}

static PyStatus start_isolated(void) {
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    config.use_hash_seed = 1; /* the order of a set must be the same when a job is sent again */
    config.hash_seed = 0;
    /* A cell can be killed at any moment, and what it printed must be out by then. */
    config.buffered_stdio = 0;
    config.configure_c_stdio = 1;
    PyStatus status = PyConfig_SetBytesString(&config, &config.program_name, path_python());
    if (!PyStatus_Exception(status))
        status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    return status;
}

int interpreter_start(struct error *err) {
    if (access(path_python(), X_OK) < 0)
        return fail_errno(err, "cannot use the Python at %s", path_python());
    PyStatus status = start_in_utf8_mode();
    if (!PyStatus_Exception(status))
        status = start_isolated();
    if (PyStatus_Exception(status))
        return fail(
            err, EIO, "cannot start the Python at %s, which must be version %d.%d and not free-threaded: %s",
            path_python(), PY_MAJOR_VERSION, PY_MINOR_VERSION, status.err_msg ? status.err_msg : "it exited");

    OWNED PyObject *packages = PyUnicode_DecodeFSDefault(path_python_packages());
    if (!packages || PyList_Insert(PySys_GetObject("path"), 0, packages) < 0)
        return fail_python(err, "cannot extend sys.path");
    return 0;
}

PyObject *exception_take(void) {
    PyObject *type = NULL, *exception = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (exception && traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

int fail_python(struct error *err, const char *doing) {
    OWNED PyObject *exception = exception_take();
    OWNED PyObject *text = exception ? PyObject_Str(exception) : NULL;
    struct span reason = span_of_str(text);
    PyErr_Clear();
    return fail(err, EIO, "%s: %s: %.*s", doing, exception ? Py_TYPE(exception)->tp_name : "unknown error",
                SPAN_ARGS(reason));
}

PyObject *import_from(const char *module, const char *name) {
    OWNED PyObject *imported = PyImport_ImportModule(module);
    return imported ? PyObject_GetAttrString(imported, name) : NULL;
}

struct span span_of_str(PyObject *text) {
    if (!text || !PyUnicode_Check(text))
        return (struct span){0};
    Py_ssize_t len = 0;
    const char *bytes = PyUnicode_AsUTF8AndSize(text, &len);
    if (!bytes)
        PyErr_Clear();
    return bytes ? span_at(bytes, (size_t)len) : (struct span){0};
}

PyObject *str_of_span(struct span text) {
    return PyUnicode_DecodeUTF8(text.data ? (const char *)text.data : "", (Py_ssize_t)text.len, "replace");
}
