#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/notes.h"

#include "worker/sandbox/source.h"
#include "worker/sandbox/supervisor_socket.h"

static Py_ssize_t inherited_modules; /* how many there were before the job, or before a chain's first step */

/* Takes the reference to `note`, which is a str, None, or NULL after a failure. */
static void send_note(PyObject *note) {
    OWNED PyObject *owned = note;
    PyErr_Clear();
    struct span text = span_of_str(owned);
    if (text.data)
        supervisor_socket_send(CELL_NOTE, text);
}

void notes_on_extraction(void) {
    supervisor_socket_send(CELL_NOTE, span_of("The text was not Python as it stood, so the code in it was "
                                              "taken out. Line numbers count in the whole text."));
}

void notes_on_frames(PyObject *frames) {
    PyObject *name, *frame;
    for (Py_ssize_t at = 0; PyDict_Next(frames, &at, &name, &frame);) {
        if (!PyDict_Check(frame) && PyObject_Length(frame) == 0)
            send_note(
                PyUnicode_FromFormat("The frame `%U` is empty: it has no rows. If it has a window, check "
                                     "`since` and `until` against the dates that the data covers.",
                                     name));
        PyErr_Clear(); /* An array of no dimensions has no length. */
    }
}

static bool is_looked_up(PyObject *key) {
    static const char *const forms[][2] = {
        {"params[\"", "\"]"}, {"params['", "']"}, {"params.get(\"", "\""}, {"params.get('", "'"}};
    struct span name = span_of_str(key);
    for (size_t i = 0; name.data && i < COUNT_OF(forms); i++) {
        CLEANUP(free_pointer) char *text = xasprintf("%s%.*s%s", forms[i][0], SPAN_ARGS(name), forms[i][1]);
        if (source_mentions(text))
            return true;
    }
    return false;
}

void notes_on_params(PyObject *tree) {
    PyObject *params = PyDict_GetItemString(runtime.globals, "params"), *key;
    if (!params || !PyDict_Check(params))
        return;
    OWNED PyObject *doubted = PyList_New(0);
    for (Py_ssize_t at = 0; doubted && PyDict_Next(params, &at, &key, NULL);)
        if (!is_looked_up(key) && PyList_Append(doubted, key) < 0)
            Py_CLEAR(doubted);
    if (doubted && PyList_GET_SIZE(doubted) > 0)
        send_note(PyObject_CallFunctionObjArgs(runtime.unused_params, tree, doubted, NULL));
    PyErr_Clear();
}

void notes_on_value(PyObject *value) {
    PyObject *last = PyDict_GetItemString(runtime.globals, LAST_VALUE_NAME);
    if (last && last != Py_None && last != value)
        send_note(PyObject_CallOneArg(runtime.dropped_value, last));
}

void notes_mark_modules(void) {
    if (inherited_modules == 0)
        inherited_modules = PyDict_Size(PyImport_GetModuleDict());
}

void notes_send_versions(bool always) {
    if (!always && PyDict_Size(PyImport_GetModuleDict()) == inherited_modules)
        return;
    OWNED PyObject *versions = PyObject_CallFunction(runtime.describe_imports, "n", inherited_modules);
    PyErr_Clear();
    if (versions && PyBytes_Check(versions))
        supervisor_socket_send(CELL_VERSIONS, span_of_bytes(versions));
}
