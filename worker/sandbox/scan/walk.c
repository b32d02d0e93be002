#include "worker/sandbox/scan/walk.h"

#include "worker/sandbox/scan/scope.h"
#include "worker/sandbox/scan/suspect.h"

/* The surroundings of a node. */
struct context {
    struct scope *scope;
    long loop; /* the moment at which the outermost loop around it began; 0 outside loops */
};

struct step {
    PyObject *node;
    struct context context;
};

/* A read of a withheld builtin's name. It is judged at the end, since a binding may come later in the text.
 */
struct read {
    PyObject *node;
    const struct scope *scope;
    long moment;
};

struct walk {
    const struct rules *rules;
    struct walk_result *result;
    const char *path;
    struct scope module;
    struct buf steps; /* of struct step */
    struct buf reads; /* of struct read */
    long clock;
};

/* All of a loop happens at one moment: what its last line binds, its first line may read on the next turn. */
static long now(struct walk *walk, struct context context) {
    return context.loop ? context.loop : ++walk->clock;
}

static struct context in_loop(struct walk *walk, struct context context) {
    return (struct context){context.scope, now(walk, context)};
}

static struct context in_scope(struct walk *walk, struct context context, enum scope_kind kind) {
    return (struct context){scope_open(&walk->module, context.scope, kind), context.loop};
}

static void add_finding(struct walk *walk, PyObject *node, enum offence offence, PyObject *name,
                        PyObject *member) {
    struct finding finding = {node_place(node), offence, name, member};
    buf_add(&walk->result->findings, &finding, sizeof finding);
}

static void queue_value(struct walk *walk, PyObject *value, struct context context) {
    for (Py_ssize_t i = 0, count = node_member_count(value); i < count; i++) {
        PyObject *node = node_member(value, i);
        const struct node_type *type = node_type_of(node);
        if (type->kind == NODE_NONE || type->kind == NODE_CONSTANT || PyTuple_GET_SIZE(type->fields) == 0)
            continue;
        *(struct step *)buf_reserve(&walk->steps, sizeof(struct step)) = (struct step){node, context};
        walk->steps.len += sizeof(struct step);
    }
}

static void queue(struct walk *walk, PyObject *node, enum field field, struct context context) {
    queue_value(walk, node_get(node, field), context);
}

static void queue_children(struct walk *walk, PyObject *node, struct context context) {
    PyObject *fields = node_type_of(node)->fields;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(fields); i++)
        queue_value(walk, node_get_named(node, PyTuple_GET_ITEM(fields, i)), context);
}

static bool is_withheld(const struct walk *walk, PyObject *name) {
    return name && PySet_Contains(walk->rules->withheld, name) > 0;
}

static bool is_dunder(PyObject *name) {
    struct span text = span_of_str(name);
    return text.len > 2 && memcmp(text.data, "__", 2) == 0;
}

static void bind_name(struct walk *walk, PyObject *name, struct context context) {
    if (is_withheld(walk, name))
        scope_bind(context.scope, name, now(walk, context));
}

static void read_name(struct walk *walk, PyObject *node, struct context context) {
    struct read read = {node, context.scope, now(walk, context)};
    buf_add(&walk->reads, &read, sizeof read);
}

/* `del x` and a bare `x: int` bind nothing, but in a function they make the name local. */
static void declare_name(struct walk *walk, PyObject *name, struct context context) {
    if (context.scope->kind == SCOPE_FUNCTION)
        bind_name(walk, name, context);
}

static void visit_name(struct walk *walk, PyObject *node, struct context context) {
    PyObject *name = node_get(node, FIELD_ID);
    if (!is_withheld(walk, name))
        return;
    enum node_kind use = node_kind_of(node_get(node, FIELD_CTX));
    /* Unlike `open`, __import__ and its like are really there, so a binding that never runs would expose
     * them. */
    if (is_dunder(name))
        add_finding(walk, node, OFFENCE_BUILTIN, name, NULL);
    else if (use == NODE_LOAD)
        read_name(walk, node, context);
    else if (use == NODE_STORE)
        bind_name(walk, name, context);
    else
        declare_name(walk, name, context);
}

static void check_attribute(struct walk *walk, PyObject *node, PyObject *name) {
    if (PySet_Contains(walk->rules->attributes, name) > 0)
        add_finding(walk, node, OFFENCE_ATTRIBUTE, name, NULL);
}

/* As in vars()["__builtins__"]. Other keys may well be columns. */
static void check_key(struct walk *walk, PyObject *key) {
    PyObject *text = node_kind_of(key) == NODE_CONSTANT ? node_get(key, FIELD_VALUE) : NULL;
    if (is_dunder(text))
        check_attribute(walk, key, text);
}

static void visit_annotated_assign(struct walk *walk, PyObject *node, struct context context) {
    PyObject *target = node_get(node, FIELD_TARGET);
    queue(walk, node, FIELD_VALUE, context);
    if (node_get(node, FIELD_VALUE) || node_kind_of(target) != NODE_NAME)
        queue_value(walk, target, context);
    else
        declare_name(walk, node_get(target, FIELD_ID), context);
    queue(walk, node, FIELD_ANNOTATION, context);
}

static void visit_augmented_assign(struct walk *walk, PyObject *node, struct context context) {
    PyObject *target = node_get(node, FIELD_TARGET);
    if (is_withheld(walk, node_get(target, FIELD_ID)))
        read_name(walk, target, context);
    queue(walk, node, FIELD_VALUE, context);
    queue_value(walk, target, context);
}

static void visit_walrus(struct walk *walk, PyObject *node, struct context context) {
    queue(walk, node, FIELD_VALUE, context);
    while (context.scope->kind == SCOPE_COMPREHENSION)
        context.scope = context.scope->parent;
    queue(walk, node, FIELD_TARGET, context);
}

static void visit_for(struct walk *walk, PyObject *node, struct context context) {
    /* Two moments: the iterable is read before the target is first bound. */
    struct context before = in_loop(walk, context);
    struct context inside = in_loop(walk, context);
    queue(walk, node, FIELD_ITER, before);
    queue(walk, node, FIELD_TARGET, inside);
    queue(walk, node, FIELD_BODY, inside);
    queue(walk, node, FIELD_ORELSE, context);
}

static void visit_function(struct walk *walk, PyObject *node, struct context context) {
    static const enum field parameter_fields[] = {FIELD_POSONLYARGS, FIELD_ARGS, FIELD_VARARG,
                                                  FIELD_KWONLYARGS, FIELD_KWARG};
    struct context inside = in_scope(walk, context, SCOPE_FUNCTION);
    PyObject *signature = node_get(node, FIELD_ARGS);
    bind_name(walk, node_get(node, FIELD_NAME), context);
    queue(walk, node, FIELD_DECORATOR_LIST, context);
    queue(walk, node, FIELD_TYPE_PARAMS, inside);
    queue(walk, signature, FIELD_DEFAULTS, context);
    queue(walk, signature, FIELD_KW_DEFAULTS, context);
    for (size_t i = 0; i < COUNT_OF(parameter_fields); i++) {
        PyObject *parameters = node_get(signature, parameter_fields[i]);
        for (Py_ssize_t j = 0; j < node_member_count(parameters); j++) {
            bind_name(walk, node_get(node_member(parameters, j), FIELD_ARG), inside);
            queue(walk, node_member(parameters, j), FIELD_ANNOTATION, context);
        }
    }
    queue(walk, node, FIELD_RETURNS, context);
    queue(walk, node, FIELD_BODY, inside);
}

static void visit_class(struct walk *walk, PyObject *node, struct context context) {
    if (!walk->rules->policy->classes)
        add_finding(walk, node, OFFENCE_CLASS, node_get(node, FIELD_NAME), NULL);
    struct context inside = in_scope(walk, context, SCOPE_CLASS);
    bind_name(walk, node_get(node, FIELD_NAME), context);
    queue(walk, node, FIELD_DECORATOR_LIST, context);
    queue(walk, node, FIELD_TYPE_PARAMS, inside);
    queue(walk, node, FIELD_BASES, context);
    queue(walk, node, FIELD_KEYWORDS, context);
    queue(walk, node, FIELD_BODY, inside);
}

static void visit_comprehension(struct walk *walk, PyObject *node, struct context context) {
    struct context inside = in_scope(walk, context, SCOPE_COMPREHENSION);
    PyObject *clauses = node_get(node, FIELD_GENERATORS);
    for (Py_ssize_t i = 0; i < node_member_count(clauses); i++) {
        queue(walk, node_member(clauses, i), FIELD_ITER, i == 0 ? context : inside);
        queue(walk, node_member(clauses, i), FIELD_TARGET, inside);
        queue(walk, node_member(clauses, i), FIELD_IFS, inside);
    }
    queue(walk, node, FIELD_ELT, inside);
    queue(walk, node, FIELD_KEY, inside);
    queue(walk, node, FIELD_VALUE, inside);
}

static void visit_declaration(struct walk *walk, PyObject *node, struct context context) {
    PyObject *names = node_get(node, FIELD_NAMES);
    for (Py_ssize_t i = 0; i < node_member_count(names); i++) {
        PyObject *name = node_member(names, i);
        if (!is_withheld(walk, name))
            continue;
        if (node_kind_of(node) == NODE_GLOBAL)
            scope_declare_global(context.scope, name);
        else
            scope_bind(context.scope, name, MOMENT_ALWAYS);
    }
}

/* The folder that is `level` steps up from the file at `path`. Empty where that is the top, or above it. */
static struct span folder_above(const char *path, long level) {
    struct span folder = span_of(path);
    for (; level > 0 && folder.len > 0; level--) {
        const uint8_t *slash = memrchr(folder.data, '/', folder.len);
        folder.len = slash ? (size_t)(slash - folder.data) : 0;
    }
    return folder;
}

/* Python would go by `__package__`, which a module can set to any name. So the statement is changed to name
 * the very module that the scan judges. */
static PyObject *make_absolute(PyObject *node, struct span folder, PyObject *module) {
    CLEANUP(buf_free) struct buf text = {0};
    for (size_t i = 0; i < folder.len; i++)
        buf_add(&text, folder.data[i] == '/' ? (const uint8_t *)"." : &folder.data[i], 1);
    if (module)
        buf_printf(&text, ".%.*s", SPAN_ARGS(span_of_str(module)));
    OWNED PyObject *absolute = str_of_span(buf_span(&text));
    OWNED PyObject *zero = PyLong_FromLong(0);
    bool changed = absolute && zero && PyObject_SetAttrString(node, "module", absolute) == 0 &&
                   PyObject_SetAttrString(node, "level", zero) == 0;
    return changed ? absolute : NULL;
}

/* The module of a from-import, after a dot for each level of one that stays relative. NULL where memory ran
 * out. */
static PyObject *source_module(struct walk *walk, PyObject *node) {
    PyObject *module = node_get(node, FIELD_MODULE);
    long level = PyLong_AsLong(node_get(node, FIELD_LEVEL));
    if (level == 0)
        return module;
    struct span folder = folder_above(walk->path, level);
    if (folder.len > 0)
        return make_absolute(node, folder, module);
    CLEANUP(buf_free) struct buf text = {0};
    for (long i = 0; i < level; i++)
        buf_add_str(&text, ".");
    buf_add_span(&text, span_of_str(module));
    OWNED PyObject *relative = str_of_span(buf_span(&text));
    return relative && PyList_Append(walk->result->made, relative) == 0 ? relative : NULL;
}

static void visit_import(struct walk *walk, PyObject *node, struct context context) {
    PyObject *source = node_kind_of(node) == NODE_IMPORT_FROM ? source_module(walk, node) : NULL;
    PyObject *aliases = node_get(node, FIELD_NAMES);
    for (Py_ssize_t i = 0; i < node_member_count(aliases); i++) {
        PyObject *alias = node_member(aliases, i);
        PyObject *name = node_get(alias, FIELD_NAME);
        PyObject *module = source ? source : name;
        PyObject *member = source ? name : NULL;
        if (!rules_allow_import(walk->rules, module, member))
            add_finding(walk, rules_allow_import(walk->rules, module, NULL) ? alias : node, OFFENCE_IMPORT,
                        module, member);
        else if (member)
            check_attribute(walk, alias, member);
        PyObject *other_name = node_get(alias, FIELD_ASNAME);
        bind_name(walk, other_name ? other_name : name, context);
    }
}

static void note_suspect(struct walk *walk, PyObject *call) {
    int line = suspect_line(call);
    if (line > 0 && (walk->result->suspect_line == 0 || line < walk->result->suspect_line))
        walk->result->suspect_line = line;
}

/* For a node whose children share its context, and run in the order of its fields. */
static void visit_in_order(struct walk *walk, PyObject *node, enum node_kind kind, struct context context) {
    if (kind == NODE_CALL) {
        note_suspect(walk, node);
    } else if (kind == NODE_SUBSCRIPT) {
        check_key(walk, node_get(node, FIELD_SLICE));
    } else if (kind == NODE_CAPTURE || kind == NODE_MATCH_MAPPING) {
        bind_name(walk, node_get(node, kind == NODE_CAPTURE ? FIELD_NAME : FIELD_REST), context);
    } else if (kind == NODE_MATCH_CLASS) {
        PyObject *attributes = node_get(node, FIELD_KWD_ATTRS);
        for (Py_ssize_t i = 0; i < node_member_count(attributes); i++)
            check_attribute(walk, node, node_member(attributes, i));
    }
    queue_children(walk, node, context);
}

static void visit(struct walk *walk, PyObject *node, struct context context) {
    enum node_kind kind = node_kind_of(node);
    switch (kind) {
    case NODE_NAME:
        visit_name(walk, node, context);
        break;
    case NODE_ATTRIBUTE:
        check_attribute(walk, node, node_get(node, FIELD_ATTR));
        queue(walk, node, FIELD_VALUE, context);
        break;
    case NODE_ASSIGN:
        queue(walk, node, FIELD_VALUE, context);
        queue(walk, node, FIELD_TARGETS, context);
        break;
    case NODE_ANNOTATED_ASSIGN:
        visit_annotated_assign(walk, node, context);
        break;
    case NODE_AUGMENTED_ASSIGN:
        visit_augmented_assign(walk, node, context);
        break;
    case NODE_WALRUS:
        visit_walrus(walk, node, context);
        break;
    case NODE_FOR:
        visit_for(walk, node, context);
        break;
    case NODE_WHILE:
        queue_children(walk, node, in_loop(walk, context));
        break;
    case NODE_FUNCTION:
        visit_function(walk, node, context);
        break;
    case NODE_CLASS:
        visit_class(walk, node, context);
        break;
    case NODE_COMPREHENSION:
        visit_comprehension(walk, node, context);
        break;
    case NODE_GLOBAL:
    case NODE_NONLOCAL:
        visit_declaration(walk, node, context);
        break;
    case NODE_IMPORT:
    case NODE_IMPORT_FROM:
        visit_import(walk, node, context);
        break;
    default:
        visit_in_order(walk, node, kind, context);
    }
}

/* A visit pushes children in the order in which they run, but the stack pops the last one first. */
static void reverse_steps(struct buf *steps, size_t from) {
    struct step *first = (struct step *)(steps->data + from);
    for (struct step *end = (struct step *)(steps->data + steps->len); end - first > 1; first++) {
        struct step moved = *first;
        *first = *--end;
        *end = moved;
    }
}

static void judge_reads(struct walk *walk) {
    const struct read *reads = (const struct read *)walk->reads.data;
    for (size_t i = 0; i < walk->reads.len / sizeof *reads; i++) {
        PyObject *name = node_get(reads[i].node, FIELD_ID);
        if (scope_reaches_builtin(reads[i].scope, name, reads[i].moment))
            add_finding(walk, reads[i].node, OFFENCE_BUILTIN, name, NULL);
    }
}

int walk_tree(const struct rules *rules, PyObject *module, const char *path, PyObject *bound,
              struct walk_result *result) {
    result->made = PyList_New(0);
    if (!result->made)
        return -1;
    struct walk walk = {.rules = rules, .result = result, .path = path};
    struct context top = {.scope = &walk.module};
    for (Py_ssize_t i = 0; i < node_member_count(bound); i++)
        bind_name(&walk, node_member(bound, i), top);

    queue_value(&walk, module, top);
    while (walk.steps.len > 0) {
        walk.steps.len -= sizeof(struct step);
        size_t rest = walk.steps.len;
        struct step step = *(struct step *)(walk.steps.data + rest);
        visit(&walk, step.node, step.context);
        reverse_steps(&walk.steps, rest);
    }
    judge_reads(&walk);

    scope_free_all(&walk.module);
    buf_free(&walk.steps);
    buf_free(&walk.reads);
    return PyErr_Occurred() ? -1 : 0;
}

void walk_result_free(struct walk_result *result) {
    buf_free(&result->findings);
    Py_CLEAR(result->made);
}
