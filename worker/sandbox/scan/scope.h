/* Python's scopes, to tell a builtin from a variable of the same name. Only names that matter to the scan are
 * entered. */
#pragma once

#include "worker/sandbox/interpreter.h"

enum scope_kind {
    SCOPE_MODULE,
    SCOPE_CLASS,
    SCOPE_FUNCTION,
    SCOPE_COMPREHENSION,
};

struct scope {
    enum scope_kind kind;
    struct scope *parent;
    struct scope *next; /* in the module's list of all its scopes */
    PyObject *names;    /* dict: name → the moment of its first binding; NULL while empty */
};

/* Moments count up in the order in which the code runs. They matter in a module and in a class body, where a
 * name that is not bound yet is still the builtin. */
enum {
    MOMENT_ALWAYS = 0,
};

/* A module starts as {0}, and frees the scopes under it. */
struct scope *scope_open(struct scope *module, struct scope *parent, enum scope_kind kind);
void scope_free_all(struct scope *module);

/* These leave a Python exception set where memory runs out. */
void scope_bind(struct scope *scope, PyObject *name, long moment);
void scope_declare_global(struct scope *scope, PyObject *name);

/* Whether reading `name` in this scope at this moment would reach the builtins. Ask after the last binding.
 */
bool scope_reaches_builtin(const struct scope *scope, PyObject *name, long moment);
