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

static void immortalise_type_parts(PyTypeObject *type, struct buf *pending) {
    OWNED PyObject *attributes = PyType_GetDict(type);
    immortalise(attributes, pending);
    immortalise(type->tp_mro, pending);
    immortalise(type->tp_bases, pending);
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

/* Marks the items of a list, and all that they lead to. */
static void immortalise_from(PyObject *roots) {
    CLEANUP(buf_free) struct buf pending = {0};
    for (Py_ssize_t i = 0; roots && i < PyList_GET_SIZE(roots); i++) {
        PyObject *root = PyList_GET_ITEM(roots, i);
        immortalise(root, &pending);
        if (PyType_Check(root)) /* Python's own are immortal already, but their attributes are not. */
            immortalise_type_parts((PyTypeObject *)root, &pending);
        while (pending.len > 0) {
            PyObject *object;
            pending.len -= sizeof(PyObject *);
            memcpy(&object, pending.data + pending.len, sizeof(PyObject *));
            immortalise_referents(object, &pending);
        }
    }
}

/* The collector neither lists nor looks into the types that are written in C. */
static PyObject *list_types(void) {
    PyObject *types = Py_BuildValue("[O]", &PyBaseObject_Type);
    for (Py_ssize_t i = 0; types && i < PyList_GET_SIZE(types); i++) {
        PyObject *base = PyList_GET_ITEM(types, i);
        OWNED PyObject *derived = PyObject_CallMethod((PyObject *)&PyType_Type, "__subclasses__", "O", base);
        for (Py_ssize_t j = 0; derived && j < PyList_GET_SIZE(derived); j++)
            if ((PyObject *)((PyTypeObject *)PyList_GET_ITEM(derived, j))->tp_base == base)
                PyList_Append(types, PyList_GET_ITEM(derived, j));
    }
    PyErr_Clear();
    return types;
}

/* A collection stops listing the tuples that cannot form a cycle. Where only an extension's C variable leads
 * to one, as to each of Cython's constants, it could then not be found. */
static void immortalise_plain_tuples(void) {
    Py_XDECREF(call_gc("unfreeze"));
    OWNED PyObject *before = call_gc("get_objects");
    OWNED PyObject *plain = PyList_New(0);
    PyGC_Collect();
    for (Py_ssize_t i = 0; before && plain && i < PyList_GET_SIZE(before); i++) {
        PyObject *object = PyList_GET_ITEM(before, i);
        if (!PyObject_GC_IsTracked(object) && PyList_Append(plain, object) < 0)
            PyErr_Clear();
    }
    immortalise_from(plain);
}

int immortal_mark_all(struct error *err) {
    if (!marking_works())
        return fail(err, ENOTSUP, "this Python still counts references to an object that is marked immortal");
    immortalise_plain_tuples();
    collect_all();
    PyObject *roots[] = {call_gc("get_objects"), list_types()};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        immortalise_from(roots[i]);
        Py_XDECREF(roots[i]);
    }
    Py_XDECREF(call_gc("freeze"));
    PyGC_Collect(); /* It has nothing to look at now, and only empties the free lists again. */
    return 0;
}

#else

int immortal_mark_all(struct error *err) {
    return fail(err, ENOTSUP, "it needs Python 3.12 or later");
}

#endif
