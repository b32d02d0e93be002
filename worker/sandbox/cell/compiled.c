#include "worker/sandbox/cell/compiled.h"

#include "worker/sandbox/supervisor_socket.h"

#include <marshal.h>

enum {
    MOST_BYTES = 256 << 10,
};

/* marshal sorts a set's items, so a loop over the copy could meet them in another order. */
static bool has_set(PyObject *constant) {
    if (PyCode_Check(constant))
        return has_set(((PyCodeObject *)constant)->co_consts);
    for (Py_ssize_t i = 0; PyTuple_Check(constant) && i < PyTuple_GET_SIZE(constant); i++)
        if (has_set(PyTuple_GET_ITEM(constant, i)))
            return true;
    return PyFrozenSet_Check(constant);
}

void compiled_send(PyObject *code, int suspect_line) {
    OWNED PyObject *pair = has_set(code) ? NULL : Py_BuildValue("Oi", code, suspect_line);
    OWNED PyObject *bytes = pair ? PyMarshal_WriteObjectToString(pair, Py_MARSHAL_VERSION) : NULL;
    PyErr_Clear();
    bool fits = bytes && PyBytes_GET_SIZE(bytes) <= MOST_BYTES;
    supervisor_socket_send(CELL_COMPILED, fits ? span_of_bytes(bytes) : (struct span){0});
}

PyObject *compiled_load(struct span message, int *ret_suspect_line) {
    OWNED PyObject *pair =
        PyMarshal_ReadObjectFromString((const char *)message.data, (Py_ssize_t)message.len);
    PyObject *code;
    return pair && PyArg_ParseTuple(pair, "O!i", &PyCode_Type, &code, ret_suspect_line) ? Py_NewRef(code)
                                                                                        : NULL;
}
