#include "worker/sandbox/scan/node.h"

enum {
    TYPE_SLOTS = 512, /* about four times the number of node types */
};

static const struct {
    const char *name;
    enum node_kind kind;
} special_types[] = {
    {"AnnAssign", NODE_ANNOTATED_ASSIGN},
    {"Assign", NODE_ASSIGN},
    {"AsyncFor", NODE_FOR},
    {"AsyncFunctionDef", NODE_FUNCTION},
    {"Attribute", NODE_ATTRIBUTE},
    {"AugAssign", NODE_AUGMENTED_ASSIGN},
    {"Call", NODE_CALL},
    {"ClassDef", NODE_CLASS},
    {"Constant", NODE_CONSTANT},
    {"DictComp", NODE_COMPREHENSION},
    {"ExceptHandler", NODE_CAPTURE},
    {"For", NODE_FOR},
    {"FunctionDef", NODE_FUNCTION},
    {"GeneratorExp", NODE_COMPREHENSION},
    {"Global", NODE_GLOBAL},
    {"Import", NODE_IMPORT},
    {"ImportFrom", NODE_IMPORT_FROM},
    {"Lambda", NODE_FUNCTION},
    {"ListComp", NODE_COMPREHENSION},
    {"Load", NODE_LOAD},
    {"MatchAs", NODE_CAPTURE},
    {"MatchClass", NODE_MATCH_CLASS},
    {"MatchMapping", NODE_MATCH_MAPPING},
    {"MatchStar", NODE_CAPTURE},
    {"Name", NODE_NAME},
    {"NamedExpr", NODE_WALRUS},
    {"Nonlocal", NODE_NONLOCAL},
    {"ParamSpec", NODE_CAPTURE},
    {"SetComp", NODE_COMPREHENSION},
    {"Store", NODE_STORE},
    {"Subscript", NODE_SUBSCRIPT},
    {"TypeVar", NODE_CAPTURE},
    {"TypeVarTuple", NODE_CAPTURE},
    {"USub", NODE_MINUS},
    {"UnaryOp", NODE_UNARY},
    {"While", NODE_WHILE},
};

static const char *const field_texts[FIELD_COUNT] = {
    [FIELD_ANNOTATION] = "annotation",
    [FIELD_ARG] = "arg",
    [FIELD_ARGS] = "args",
    [FIELD_ASNAME] = "asname",
    [FIELD_ATTR] = "attr",
    [FIELD_BASES] = "bases",
    [FIELD_BODY] = "body",
    [FIELD_COL_OFFSET] = "col_offset",
    [FIELD_CTX] = "ctx",
    [FIELD_DECORATOR_LIST] = "decorator_list",
    [FIELD_DEFAULTS] = "defaults",
    [FIELD_ELT] = "elt",
    [FIELD_END_COL_OFFSET] = "end_col_offset",
    [FIELD_END_LINENO] = "end_lineno",
    [FIELD_FUNC] = "func",
    [FIELD_GENERATORS] = "generators",
    [FIELD_ID] = "id",
    [FIELD_IFS] = "ifs",
    [FIELD_ITER] = "iter",
    [FIELD_KEY] = "key",
    [FIELD_KEYWORDS] = "keywords",
    [FIELD_KW_DEFAULTS] = "kw_defaults",
    [FIELD_KWARG] = "kwarg",
    [FIELD_KWD_ATTRS] = "kwd_attrs",
    [FIELD_KWONLYARGS] = "kwonlyargs",
    [FIELD_LEVEL] = "level",
    [FIELD_LINENO] = "lineno",
    [FIELD_MODULE] = "module",
    [FIELD_NAME] = "name",
    [FIELD_NAMES] = "names",
    [FIELD_OP] = "op",
    [FIELD_OPERAND] = "operand",
    [FIELD_ORELSE] = "orelse",
    [FIELD_POSONLYARGS] = "posonlyargs",
    [FIELD_REST] = "rest",
    [FIELD_RETURNS] = "returns",
    [FIELD_SLICE] = "slice",
    [FIELD_TARGET] = "target",
    [FIELD_TARGETS] = "targets",
    [FIELD_TYPE_PARAMS] = "type_params",
    [FIELD_VALUE] = "value",
    [FIELD_VARARG] = "vararg",
};

static PyObject *field_names[FIELD_COUNT];
static struct node_type types[TYPE_SLOTS];

/* Finds the type's entry in the hash table, or the empty one where it would go. */
static struct node_type *slot_for(const PyTypeObject *type) {
    size_t slot = (uintptr_t)type * UINT64_C(0x9e3779b97f4a7c15) >> 40;
    while (types[slot % TYPE_SLOTS].type && types[slot % TYPE_SLOTS].type != type)
        slot++;
    return &types[slot % TYPE_SLOTS];
}

static int add_type(PyObject *name, PyObject *type) {
    PyObject *fields = PyObject_GetAttrString(type, "_fields");
    if (!fields)
        return -1;
    enum node_kind kind = NODE_PLAIN;
    for (size_t i = 0; i < COUNT_OF(special_types); i++)
        if (PyUnicode_CompareWithASCIIString(name, special_types[i].name) == 0)
            kind = special_types[i].kind;
    *slot_for((PyTypeObject *)type) = (struct node_type){(PyTypeObject *)Py_NewRef(type), kind, fields};
    return 0;
}

/* The types come from the running Python, so that a node which a later version adds is walked all the same.
 */
int nodes_prepare(void) {
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        field_names[i] = PyUnicode_InternFromString(field_texts[i]);
        if (!field_names[i])
            return -1;
    }
    OWNED PyObject *module = PyImport_ImportModule("_ast");
    OWNED PyObject *base = module ? PyObject_GetAttrString(module, "AST") : NULL;
    if (!base)
        return -1;
    PyObject *name, *value;
    for (Py_ssize_t at = 0; PyDict_Next(PyModule_GetDict(module), &at, &name, &value);)
        if (PyType_Check(value) && PyType_IsSubtype((PyTypeObject *)value, (PyTypeObject *)base) &&
            add_type(name, value) < 0)
            return -1;
    return 0;
}

const struct node_type *node_type_of(PyObject *object) {
    static const struct node_type none = {0};
    return object ? slot_for(Py_TYPE(object)) : &none;
}

PyObject *node_get_named(PyObject *node, PyObject *name) {
    OWNED PyObject *dict = PyObject_GenericGetDict(node, NULL);
    PyObject *value = dict ? PyDict_GetItemWithError(dict, name) : NULL;
    return value == Py_None ? NULL : value;
}

PyObject *node_get(PyObject *node, enum field field) {
    return node_get_named(node, field_names[field]);
}

Py_ssize_t node_member_count(PyObject *value) {
    if (!value)
        return 0;
    return PyList_CheckExact(value) ? PyList_GET_SIZE(value) : 1;
}

PyObject *node_member(PyObject *value, Py_ssize_t index) {
    return PyList_CheckExact(value) ? PyList_GET_ITEM(value, index) : value;
}

static int number_in(PyObject *node, enum field field) {
    PyObject *number = node_get(node, field);
    return number ? (int)PyLong_AsLong(number) : 0;
}

struct place node_place(PyObject *node) {
    if (node_kind_of(node) == NODE_ATTRIBUTE)
        return (struct place){number_in(node, FIELD_END_LINENO), number_in(node, FIELD_END_COL_OFFSET)};
    return (struct place){number_in(node, FIELD_LINENO), number_in(node, FIELD_COL_OFFSET)};
}
