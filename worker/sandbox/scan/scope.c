#include "worker/sandbox/scan/scope.h"

#define DECLARED_GLOBAL (-1L)
#define NEVER LONG_MAX

struct scope *scope_open(struct scope *module, struct scope *parent, enum scope_kind kind) {
    struct scope *scope = xmalloc(sizeof *scope);
    *scope = (struct scope){.kind = kind, .parent = parent, .next = module->next};
    module->next = scope;
    return scope;
}

void scope_free_all(struct scope *module) {
    Py_CLEAR(module->names);
    while (module->next) {
        struct scope *scope = module->next;
        module->next = scope->next;
        Py_XDECREF(scope->names);
        free(scope);
    }
}

static long bound_at(const struct scope *scope, PyObject *name) {
    PyObject *moment = scope->names ? PyDict_GetItemWithError(scope->names, name) : NULL;
    return moment ? PyLong_AsLong(moment) : NEVER;
}

static void enter(struct scope *scope, PyObject *name, long moment) {
    if (!scope->names)
        scope->names = PyDict_New();
    OWNED PyObject *number = PyLong_FromLong(moment);
    if (scope->names && number)
        (void)PyDict_SetItem(scope->names, name, number);
}

void scope_bind(struct scope *scope, PyObject *name, long moment) {
    if (bound_at(scope, name) == DECLARED_GLOBAL) {
        while (scope->parent)
            scope = scope->parent;
        moment = MOMENT_ALWAYS; /* the function may be called at any time */
    }
    if (moment < bound_at(scope, name))
        enter(scope, name, moment);
}

void scope_declare_global(struct scope *scope, PyObject *name) {
    if (scope->kind != SCOPE_MODULE)
        enter(scope, name, DECLARED_GLOBAL);
}

bool scope_reaches_builtin(const struct scope *scope, PyObject *name, long moment) {
    bool global = false;
    for (const struct scope *around = scope; around; around = around->parent) {
        /* A function's locals are local from its first line, and its body may run at any time. */
        if (around->kind == SCOPE_FUNCTION || around->kind == SCOPE_COMPREHENSION)
            moment = NEVER - 1;
        /* A class body's names are hidden from the scopes inside it. */
        if ((around->kind == SCOPE_CLASS && around != scope) || (global && around->kind != SCOPE_MODULE))
            continue;
        long since = bound_at(around, name);
        if (since == DECLARED_GLOBAL)
            global = true;
        else if (since <= moment)
            return false;
    }
    return true;
}
