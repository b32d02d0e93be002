#include "worker/sandbox/interpreter.h"

#include "worker/sandbox/tuning/immortal.h"

static PyObject *call_gc(const char *name) {
    OWNED PyObject *function = import_from("gc", name);
    PyObject *result = function ? PyObject_CallNoArgs(function) : NULL;
    PyErr_Clear();
    return result;
}

static void collect_all(void) {
    Py_XDECREF(call_gc("unfreeze"));
    PyGC_Collect(); /* it also empties the free lists, whose objects lie all over the heap */
}

void immortal_freeze(void) {
    collect_all();
    Py_XDECREF(call_gc("freeze"));
}

#if PY_VERSION_HEX >= 0x030C0000

static void mark(PyObject *object) {
#ifdef _Py_IMMORTAL_INITIAL_REFCNT
    object->ob_refcnt = _Py_IMMORTAL_INITIAL_REFCNT;
    object->ob_flags |= _Py_IMMORTAL_FLAGS;
#else
    object->ob_refcnt = _Py_IMMORTAL_REFCNT;
#endif
}

/* Has the interpreter's own code take a reference to a marked object. */
static bool marking_works(void) {
    OWNED PyObject *sample = PyDict_New();
    OWNED PyObject *list = PyList_New(0);
    if (!sample || !list)
        return false;
    mark(sample);
    Py_ssize_t count = Py_REFCNT(sample);
    return PyList_Append(list, sample) == 0 && Py_REFCNT(sample) == count && _Py_IsImmortal(sample);
}

static int immortalise(PyObject *object, void *pending) {
    if (!object || _Py_IsImmortal(object))
        return 0;
    mark(object);
    buf_add(pending, &object, sizeof(PyObject *));
    return 0;
}

/* The collector's traversal leaves out what cannot form a cycle: code, and string keys. */
static void immortalise_referents(PyObject *object, struct buf *pending) {
    immortalise((PyObject *)Py_TYPE(object), pending);
    if (PyObject_IS_GC(object))
        Py_TYPE(object)->tp_traverse(object, immortalise, pending);
    if (PyDict_Check(object)) {
        PyObject *key;
        for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, NULL);)
            immortalise(key, pending);
    } else if (PyCode_Check(object)) {
        const PyCodeObject *code = (PyCodeObject *)object;
        PyObject *parts[] = {code->co_consts, code->co_names,    code->co_localsplusnames,
                             code->co_name,   code->co_qualname, code->co_filename};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            immortalise(parts[i], pending);
    }
}

static void immortalise_all(void) {
    OWNED PyObject *tracked = call_gc("get_objects");
    CLEANUP(buf_free) struct buf pending = {0};
    for (Py_ssize_t i = 0; tracked && i < PyList_GET_SIZE(tracked); i++) {
        immortalise(PyList_GET_ITEM(tracked, i), &pending);
        while (pending.len > 0) {
            PyObject *object;
            pending.len -= sizeof(PyObject *);
            memcpy(&object, pending.data + pending.len, sizeof(PyObject *));
            immortalise_referents(object, &pending);
        }
    }
}

int immortal_mark_all(struct error *err) {
    if (!marking_works())
        return fail(err, ENOTSUP, "this Python still counts references to an object that is marked immortal");
    collect_all();
    immortalise_all();
    Py_XDECREF(call_gc("freeze"));
    return 0;
}

#else

int immortal_mark_all(struct error *err) {
    return fail(err, ENOTSUP, "it needs Python 3.12 or later");
}

#endif
