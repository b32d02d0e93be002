#include "worker/sandbox/interpreter.h"

#include "worker/sandbox/tuning/bytecode.h"

#include "worker/sandbox/stack.h"
#include "worker/sandbox/tuning/heap.h"

static PyObject *functions; /* a dict, for its order; the values are None */
static PyObject *copies; /* the address of a code object that ran → its copy, or None before that is made */

/* A JIT compiler keeps traces that point into the old code. Where there is one, a long loop gets a trace. */
static bool compiles_traces(void) {
#if PY_VERSION_HEX >= 0x030D0000
    OWNED PyObject *loop = Py_CompileString("for turn in range(20000): pass", "<tuning>", Py_file_input);
    OWNED PyObject *names = PyDict_New();
    OWNED PyObject *done = loop && names ? PyEval_EvalCode(loop, names, names) : NULL;
    PyErr_Clear();
    return !done || ((PyCodeObject *)loop)->co_executors;
#else
    return false;
#endif
}

int bytecode_check(struct error *err) {
    return compiles_traces() ? fail(err, ENOTSUP, "this Python has its JIT compiler on") : 0;
}

static PyObject *note_call(PyThreadState *thread, struct _PyInterpreterFrame *frame, int throwing) {
    if (!throwing && PyDict_SetItem(functions, stack_function_of(frame), Py_None) < 0)
        PyErr_Clear();
    return _PyEval_EvalFrameDefault(thread, frame, throwing);
}

void bytecode_watch(bool on) {
    if (on && !functions)
        functions = PyDict_New();
    _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(),
                                         on && functions ? note_call : _PyEval_EvalFrameDefault);
}

static PyObject *copy_of(PyObject *object);

/* Closures and generator expressions are made from their parent's constants. */
static PyObject *make_copy(PyObject *code) {
    PyObject *old = ((PyCodeObject *)code)->co_consts;
    OWNED PyObject *constants = PyTuple_New(PyTuple_GET_SIZE(old));
    for (Py_ssize_t i = 0; constants && i < PyTuple_GET_SIZE(old); i++)
        PyTuple_SET_ITEM(constants, i, copy_of(PyTuple_GET_ITEM(old, i)));
    OWNED PyObject *replace = constants ? PyObject_GetAttrString(code, "replace") : NULL;
    OWNED PyObject *changes = replace ? Py_BuildValue("{sO}", "co_consts", constants) : NULL;
    return changes ? PyObject_VectorcallDict(replace, NULL, 0, changes) : NULL;
}

/* A new reference: to `object` itself, unless it is code that ran. */
static PyObject *copy_of(PyObject *object) {
    OWNED PyObject *key = PyCode_Check(object) ? PyLong_FromVoidPtr(object) : NULL;
    PyObject *copy = Py_XNewRef(key ? PyDict_GetItem(copies, key) : NULL);
    if (copy == Py_None) {
        Py_SETREF(copy, make_copy(object));
        if (copy)
            PyDict_SetItem(copies, key, copy);
    }
    PyErr_Clear();
    return copy ? copy : Py_NewRef(object);
}

int bytecode_gather(struct error *err) {
    PyObject *function;
    if (!functions || !(copies = PyDict_New()))
        return fail(err, ENOMEM, "the functions that ran could not be listed");
    for (Py_ssize_t at = 0; PyDict_Next(functions, &at, &function, NULL);) {
        /* The old code is never freed, so that its address stays its own. */
        PyObject *code = Py_NewRef(PyFunction_GET_CODE(function));
        OWNED PyObject *key = PyLong_FromVoidPtr(code);
        if (!key || PyDict_SetItem(copies, key, Py_None) < 0)
            PyErr_Clear();
        /* Copying a code object also allocates these bytes. Asked for now, they do not land between the
         * copies. */
        Py_XDECREF(PyCode_GetCode((PyCodeObject *)code));
    }
    (void)heap_fill_gaps(err); /* without it, the copies only lie less close together */
    size_t moved = 0;
    for (Py_ssize_t at = 0; PyDict_Next(functions, &at, &function, NULL);) {
        PyObject *copy = copy_of(PyFunction_GET_CODE(function));
        moved += copy != PyFunction_GET_CODE(function);
        /* Assigning to `__code__` would stop the interpreter from ever specialising calls of this function.
         */
        Py_SETREF(((PyFunctionObject *)function)->func_code, copy);
    }
    Py_CLEAR(functions);
    Py_CLEAR(copies);
    return moved ? 0 : fail(err, ENOTSUP, "no function's code could be copied");
}
