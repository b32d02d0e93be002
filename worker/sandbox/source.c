#include "worker/sandbox/runtime.h"

#include "worker/sandbox/source.h"

#include "base/text.h"
#include "schemas/wire.h"

enum {
    SHOWN_LINE_BYTES = 200,
};

static struct span registered;
static struct buf modules; /* the packed path and source of each, in the order in which they came */

int source_register(struct span source) {
    registered = source;
    OWNED PyObject *lines = PyList_New(0);
    OWNED PyObject *newline = PyUnicode_FromOrdinal('\n');
    if (!lines || !newline)
        return -1;
    for (struct span rest = source, line; text_next_line(&rest, &line);) {
        OWNED PyObject *text = str_of_span(line);
        PyUnicode_Append(&text, newline);
        if (!text || PyList_Append(lines, text) < 0)
            return -1;
    }
    /* With no time of change, linecache never checks the entry against a file. */
    OWNED PyObject *entry = Py_BuildValue("nOOs", (Py_ssize_t)source.len, Py_None, lines, JOB_FILENAME);
    return entry ? PyDict_SetItemString(runtime.line_cache, JOB_FILENAME, entry) : -1;
}

void source_add_frame(struct buf *out, int64_t line, const char *function) {
    struct span text = text_cut(text_unindent(text_line(registered, line)), SHOWN_LINE_BYTES);
    buf_printf(out, "  File \"" JOB_FILENAME "\", line %lld%s%.100s\n    %.*s\n", (long long)line,
               function ? ", in " : "", function ? function : "", SPAN_ARGS(text));
}

void source_register_module(struct span path, struct span source) {
    wire_put_text(&modules, path);
    wire_put_text(&modules, source);
}

void source_add_module_frame(struct buf *out, struct span path, int64_t line) {
    struct span rest = buf_span(&modules), latest = {0};
    for (struct wire_item name, source; wire_next_pair(&rest, &name, &source);)
        latest = span_equal(name.body, path) ? source.body : latest;
    struct span text = text_cut(text_unindent(text_line(latest, line)), SHOWN_LINE_BYTES);
    buf_printf(out, "  File \"%.*s\", line %lld\n    %.*s\n", SPAN_ARGS(path), (long long)line,
               SPAN_ARGS(text));
}

static bool holds(struct span source, const char *text) {
    return source.len && memmem(source.data, source.len, text, strlen(text));
}

bool source_mentions(const char *text) {
    return holds(registered, text) || holds(buf_span(&modules), text);
}

static PyObject *placed_like(PyObject *node, PyObject *model) {
    static const char *const fields[] = {"lineno", "col_offset", "end_lineno", "end_col_offset"};
    for (size_t i = 0; node && i < COUNT_OF(fields); i++) {
        OWNED PyObject *position = PyObject_GetAttrString(model, fields[i]);
        if (!position || PyObject_SetAttrString(node, fields[i], position) < 0)
            Py_CLEAR(node);
    }
    return node;
}

static int keep_last_value(PyObject *body) {
    Py_ssize_t last = PyList_Size(body) - 1;
    PyObject *statement = last >= 0 ? PyList_GET_ITEM(body, last) : NULL;
    if (!statement || (PyObject *)Py_TYPE(statement) != runtime.expr_type)
        return 0;
    OWNED PyObject *value = PyObject_GetAttrString(statement, "value");
    OWNED PyObject *name = placed_like(
        PyObject_CallFunction(runtime.name_type, "sO", LAST_VALUE_NAME, runtime.store), statement);
    if (!value || !name)
        return -1;
    PyObject *assign =
        placed_like(PyObject_CallFunction(runtime.assign_type, "[O]O", name, value), statement);
    return assign ? PyList_SetItem(body, last, assign) : -1;
}

PyObject *source_compile(PyObject *tree, int flags) {
    OWNED PyObject *body = PyObject_GetAttrString(tree, "body");
    if (!body || keep_last_value(body) < 0)
        return NULL;
    return PyObject_CallFunction(runtime.compile, "Ossii", tree, JOB_FILENAME, "exec", flags, 1);
}
