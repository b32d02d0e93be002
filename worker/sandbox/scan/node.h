/* CPython's syntax tree objects, read straight from their dicts. All references are borrowed from the tree.
 */
#pragma once

#include "worker/sandbox/interpreter.h"

/* The nodes that the scan treats specially. */
enum node_kind {
    NODE_NONE, /* not a node: None, a name, a number */
    NODE_PLAIN,
    NODE_ANNOTATED_ASSIGN,
    NODE_ASSIGN,
    NODE_ATTRIBUTE,
    NODE_AUGMENTED_ASSIGN,
    NODE_CALL,
    NODE_CAPTURE, /* binds its `name`: `except … as`, a match capture, a type parameter */
    NODE_CLASS,
    NODE_COMPREHENSION,
    NODE_CONSTANT,
    NODE_FOR,
    NODE_FUNCTION, /* also a lambda */
    NODE_GLOBAL,
    NODE_IMPORT,
    NODE_IMPORT_FROM,
    NODE_LOAD,
    NODE_MATCH_CLASS,
    NODE_MATCH_MAPPING,
    NODE_MINUS,
    NODE_NAME,
    NODE_NONLOCAL,
    NODE_STORE,
    NODE_SUBSCRIPT,
    NODE_UNARY,
    NODE_WALRUS,
    NODE_WHILE,
};

enum field {
    FIELD_ANNOTATION,
    FIELD_ARG,
    FIELD_ARGS,
    FIELD_ASNAME,
    FIELD_ATTR,
    FIELD_BASES,
    FIELD_BODY,
    FIELD_COL_OFFSET,
    FIELD_CTX,
    FIELD_DECORATOR_LIST,
    FIELD_DEFAULTS,
    FIELD_ELT,
    FIELD_END_COL_OFFSET,
    FIELD_END_LINENO,
    FIELD_FUNC,
    FIELD_GENERATORS,
    FIELD_ID,
    FIELD_IFS,
    FIELD_ITER,
    FIELD_KEY,
    FIELD_KEYWORDS,
    FIELD_KW_DEFAULTS,
    FIELD_KWARG,
    FIELD_KWD_ATTRS,
    FIELD_KWONLYARGS,
    FIELD_LEVEL,
    FIELD_LINENO,
    FIELD_MODULE,
    FIELD_NAME,
    FIELD_NAMES,
    FIELD_OP,
    FIELD_OPERAND,
    FIELD_ORELSE,
    FIELD_POSONLYARGS,
    FIELD_REST,
    FIELD_RETURNS,
    FIELD_SLICE,
    FIELD_TARGET,
    FIELD_TARGETS,
    FIELD_TYPE_PARAMS,
    FIELD_VALUE,
    FIELD_VARARG,
    FIELD_COUNT,
};

struct node_type {
    const PyTypeObject *type;
    enum node_kind kind;
    PyObject *fields; /* tuple: the names of all its fields */
};

/* Returns -1 with a Python exception set. */
int nodes_prepare(void);

/* Never NULL. Its kind is NODE_NONE for NULL and for whatever is no node. */
const struct node_type *node_type_of(PyObject *object);

static inline enum node_kind node_kind_of(PyObject *object) {
    return node_type_of(object)->kind;
}

/* NULL where the field is None, or where this node or this Python has no such field. */
PyObject *node_get(PyObject *node, enum field field);
PyObject *node_get_named(PyObject *node, PyObject *name);

/* A field's members are the items of its list, or its single value. None has no members. */
Py_ssize_t node_member_count(PyObject *value);
PyObject *node_member(PyObject *value, Py_ssize_t index);

struct place {
    int line;
    int column;
};

/* Where a node starts; for an attribute, where its name ends, which in a long chain may be lines later. */
struct place node_place(PyObject *node);
