#include "worker/sandbox/guards/builtins.h"

#include "worker/sandbox/guards/denial.h"
#include "worker/sandbox/scan/rules.h"

static PyObject *import_name; /* "__import__" */

/* Each guard's `self` is a capsule of its policy's rules, whose context is the real builtin. */
static const struct rules *rules_in(PyObject *self) {
    return PyCapsule_GetPointer(self, NULL);
}

static PyObject *call_real(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return PyObject_Vectorcall(PyCapsule_GetContext(self), args, (size_t)count, NULL);
}

static PyObject *refuse(const struct rules *rules, PyObject *type, enum offence offence, PyObject *name,
                        PyObject *member) {
    CLEANUP(refusal_free) struct refusal refusal = rules_refuse(rules, offence, name, member);
    CLEANUP(buf_free) struct buf hint = {0};
    rules_advise(rules, &refusal, &hint);
    return deny(type, refusal.rule, buf_str(&refusal.subject), buf_str(&refusal.message), buf_str(&hint));
}

/* For getattr, hasattr, setattr and delattr. A forbidden attribute is recorded, and then acts as a missing
 * one: `if_missing` is the answer where there is one. */
static PyObject *access_attribute(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                  PyObject *if_missing) {
    if (count < 2 || count > 3 || !PyUnicode_Check(args[1]))
        return call_real(self, args, count); /* which raises Python's own TypeError */
    /* A subclass of str could compare as one name here, and as another in the lookup. */
    OWNED PyObject *name = PyUnicode_FromObject(args[1]);
    if (!name)
        return NULL;
    if (PySet_Contains(rules_in(self)->attributes, name) == 0)
        return call_real(self, (PyObject *[]){args[0], name, count == 3 ? args[2] : NULL}, count);
    refuse(rules_in(self), PyExc_AttributeError, OFFENCE_ATTRIBUTE, name, NULL);
    if (if_missing)
        PyErr_Clear();
    return Py_XNewRef(if_missing);
}

static PyObject *guard_getattr(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return access_attribute(self, args, count, count == 3 ? args[2] : NULL);
}

static PyObject *guard_hasattr(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return access_attribute(self, args, count, Py_False);
}

static PyObject *guard_change(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return access_attribute(self, args, count, NULL);
}

/* An ordinary object's own dict, so that writes to it count. Where it holds forbidden attributes, as a
 * module's does, a copy without them. */
static PyObject *guard_vars(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    OWNED PyObject *all = call_real(self, args, count);
    if (!all || count == 0 || !(PyDict_Check(all) || Py_IS_TYPE(all, &PyDictProxy_Type)))
        return Py_XNewRef(all);
    OWNED PyObject *hidden = PyObject_CallMethod(rules_in(self)->attributes, "intersection", "(O)", all);
    if (!hidden)
        return NULL;
    if (PySet_GET_SIZE(hidden) == 0)
        return Py_NewRef(all);
    OWNED PyObject *copy = PyDict_New();
    if (!copy || PyDict_Update(copy, all) < 0)
        return NULL;
    while (PySet_GET_SIZE(hidden) > 0) {
        OWNED PyObject *name = PySet_Pop(hidden);
        if (!name || PyDict_DelItem(copy, name) < 0)
            return NULL;
    }
    return Py_NewRef(copy);
}

/* Returns -1 once it has denied the import. `from_list` is None, or the names of a from-import. */
static int check_import(const struct rules *rules, PyObject *name, PyObject *from_list, int level) {
    OWNED PyObject *module = level > 0 ? PyUnicode_FromFormat(".%U", name) : Py_NewRef(name);
    OWNED PyObject *members = from_list == Py_None ? PyTuple_New(0) : PySequence_Tuple(from_list);
    if (!module || !members)
        return -1;
    Py_ssize_t count = PyTuple_GET_SIZE(members);
    for (Py_ssize_t i = 0; i < Py_MAX(count, 1); i++) {
        PyObject *member = count > 0 ? PyTuple_GET_ITEM(members, i) : NULL;
        if (!rules_allow_import(rules, module, member))
            refuse(rules, PyExc_ImportError, OFFENCE_IMPORT, module, member);
        else if (member && PySet_Contains(rules->attributes, member) > 0)
            refuse(rules, PyExc_ImportError, OFFENCE_ATTRIBUTE, member, NULL);
        if (PyErr_Occurred())
            return -1;
    }
    return 0;
}

/* The interpreter finds this hook under the name __import__, so code that gets past the scan can too. It
 * gains nothing by that: a call that looks like an import statement is judged as one, and no other gives a
 * module. */
static PyObject *guard_import(PyObject *self, PyObject *args, PyObject *keywords) {
    static char *parameters[] = {"name", "globals", "locals", "fromlist", "level", NULL};
    const struct rules *rules = rules_in(self);
    bool from_interpreter = !keywords && PyTuple_GET_SIZE(args) == COUNT_OF(parameters) - 1;
    if (!from_interpreter && PySet_Contains(rules->withheld, import_name) != 0)
        return refuse(rules, PyExc_ImportError, OFFENCE_BUILTIN, import_name, NULL);
    PyObject *name, *globals = NULL, *locals = NULL, *from_list = Py_None;
    int level = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "U|OOOi:__import__", parameters, &name, &globals,
                                     &locals, &from_list, &level))
        return NULL;
    /* Compiled code that the job called imports through PyImport_Import, as Timestamp.strftime does for
     * `time`. That passes an empty list, which no statement does, and then takes the module from sys.modules.
     */
    bool from_compiled_code =
        from_interpreter && PyList_CheckExact(from_list) && PyList_GET_SIZE(from_list) == 0;
    if (!from_compiled_code && check_import(rules, name, from_list, level) < 0)
        return NULL;
    OWNED PyObject *module = PyImport_ImportModuleLevelObject(name, globals, locals, from_list, level);
    return Py_XNewRef(module && from_compiled_code ? Py_None : module);
}

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

static PyMethodDef guards[] = {
    {"getattr", AS_METHOD(guard_getattr), METH_FASTCALL},
    {"hasattr", AS_METHOD(guard_hasattr), METH_FASTCALL},
    {"setattr", AS_METHOD(guard_change), METH_FASTCALL},
    {"delattr", AS_METHOD(guard_change), METH_FASTCALL},
    {"vars", AS_METHOD(guard_vars), METH_FASTCALL},
    {"__import__", AS_METHOD(guard_import), METH_VARARGS | METH_KEYWORDS},
};

static PyObject *make_guard(const struct rules *rules, PyMethodDef *guard, PyObject *real) {
    OWNED PyObject *self = PyCapsule_New((void *)rules, NULL, NULL);
    if (!self || PyCapsule_SetContext(self, Py_NewRef(real)) < 0)
        return NULL;
    return PyCFunction_New(guard, self);
}

/* A name that this Python lacks, such as an exception type of a later one, is passed over. */
static int allow(PyObject *whitelist, const struct rules *rules, PyObject *all, const char *name) {
    PyObject *real = PyDict_GetItemString(all, name);
    if (!real)
        return 0;
    PyMethodDef *guard = NULL;
    for (size_t i = 0; i < COUNT_OF(guards); i++)
        if (strcmp(guards[i].ml_name, name) == 0)
            guard = &guards[i];
    OWNED PyObject *value = guard ? make_guard(rules, guard, real) : Py_NewRef(real);
    return value ? PyDict_SetItemString(whitelist, name, value) : -1;
}

PyObject *builtins_build(const struct policy *policy) {
    const struct rules *rules = rules_of(policy);
    OWNED PyObject *module = rules ? PyImport_ImportModule("builtins") : NULL;
    if (!module)
        return NULL;
    PyObject *all = PyModule_GetDict(module);
    if (!policy->whitelist)
        return Py_NewRef(all);

    import_name = import_name ? import_name : PyUnicode_InternFromString("__import__");
    OWNED PyObject *whitelist = import_name ? PyDict_New() : NULL;
    if (!whitelist || allow(whitelist, rules, all, "__import__") < 0 ||
        (policy->classes && allow(whitelist, rules, all, "__build_class__") < 0))
        return NULL;
    for (size_t i = 0; i < policy->builtins.count; i++)
        if (allow(whitelist, rules, all, policy->builtins.items[i]) < 0)
            return NULL;
    PyObject *name;
    for (Py_ssize_t at = 0; policy->allow_unlisted && PyDict_Next(all, &at, &name, NULL);)
        if (PySet_Contains(rules->withheld, name) == 0 &&
            allow(whitelist, rules, all, PyUnicode_AsUTF8(name)) < 0)
            return NULL;
    return Py_NewRef(whitelist);
}

/* The job's innermost line. The frames below it may be those of its modules. */
static long innermost_line(PyObject *traceback) {
    long number = 0;
    for (PyTracebackObject *entry = (PyTracebackObject *)traceback; entry; entry = entry->tb_next) {
        PyCodeObject *code = PyFrame_GetCode(entry->tb_frame);
        OWNED PyObject *line = PyObject_GetAttrString((PyObject *)entry, "tb_lineno");
        if (line && span_is(span_of_str(code->co_filename), JOB_FILENAME))
            number = PyLong_AsLong(line);
        Py_DECREF(code);
    }
    return number;
}

static void deny_missing(const struct rules *rules, PyObject *name, long line) {
    CLEANUP(refusal_free) struct refusal refusal = rules_refuse(rules, OFFENCE_BUILTIN, name, NULL);
    const char *subject = buf_str(&refusal.subject);
    CLEANUP(free_pointer)
    char *message = xasprintf("name '%s' is not defined. %s", subject, buf_str(&refusal.message));
    CLEANUP(buf_free) struct buf hint = {0};
    rules_advise(rules, &refusal, &hint);
    deny_at(line, PyExc_NameError, refusal.rule, subject, message, buf_str(&hint));
}

void builtins_explain_missing(const struct policy *policy) {
    if (!policy->whitelist || PyErr_Occurred() != PyExc_NameError)
        return;
    PyObject *exception = exception_take();
    PyObject *traceback = PyException_GetTraceback(exception);
    PyObject *name = ((PyNameErrorObject *)exception)->name;
    const struct rules *rules = rules_of(policy);
    if (rules && traceback && name && PyUnicode_CheckExact(name) &&
        PySet_Contains(rules->withheld, name) > 0) {
        deny_missing(rules, name, innermost_line(traceback));
        Py_SETREF(exception, exception_take());
    }
    PyErr_Restore(Py_NewRef(Py_TYPE(exception)), exception, traceback);
}
