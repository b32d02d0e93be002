#include "worker/sandbox/scan/scan.h"

#include "schemas/reply.h"
#include "worker/sandbox/scan/suspect.h"
#include "worker/sandbox/scan/walk.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    /* Room is left for one more finding, and for the event that counts the rest. */
    MAX_FINDING_BYTES = REPLY_MAX_EVENT_BYTES - 4096,
};

int scan_prepare(void) {
    return nodes_prepare() < 0 ? -1 : suspects_prepare();
}

/* `line` is 0 where it is not known. */
static PyObject *raise_syntax_error(const char *filename, const char *message, int line) {
    OWNED PyObject *number = line > 0 ? PyLong_FromLong(line) : Py_NewRef(Py_None);
    OWNED PyObject *details = Py_BuildValue("s(sOOO)", message, filename, number, Py_None, Py_None);
    if (details)
        PyErr_SetObject(PyExc_SyntaxError, details);
    return NULL;
}

static int line_at(struct span source, const uint8_t *place) {
    int line = 1;
    for (const uint8_t *c = source.data; c < place; c++)
        line += *c == '\n' || (*c == '\r' && c[1] != '\n');
    return line;
}

static PyObject *parse(struct span source, const char *filename) {
    const uint8_t *nul = source.len ? memchr(source.data, '\0', source.len) : NULL;
    if (nul)
        return raise_syntax_error(filename, "the code contains a NUL byte", line_at(source, nul));
    CLEANUP(free_pointer) char *text = span_dup(source);
    size_t mark = strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0;

    /* The code is text already, so a `coding:` comment must not decode it a second time. */
    PyCompilerFlags flags = {PyCF_ONLY_AST | PyCF_SOURCE_IS_UTF8 | PyCF_IGNORE_COOKIE, PY_MINOR_VERSION};
    errno = 0;
    PyObject *tree = Py_CompileStringExFlags(text + mark, filename, Py_file_input, &flags, -1);
    if (tree)
        return tree;
    /* The parser reports its own depth limit as a MemoryError too, but then no allocation has failed. */
    bool out_of_memory = errno == ENOMEM;
    if (!PyErr_ExceptionMatches(PyExc_RecursionError) &&
        (out_of_memory || !PyErr_ExceptionMatches(PyExc_MemoryError)))
        return NULL;
    PyErr_Clear();
    return raise_syntax_error(filename,
                              "the code is nested too deeply to parse: split long expressions into steps", 0);
}

/* After `source` has failed to parse: the tree of the code in it. Where it holds none, the error stands. */
static PyObject *parse_extracted(struct span source, struct scan_report *report) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    OWNED PyObject *extract = import_from("paddock_cell.prose", "extract");
    OWNED PyObject *code = extract ? PyObject_CallFunction(extract, "N", str_of_span(source)) : NULL;
    PyErr_Restore(type, error, traceback);
    if (!code || code == Py_None)
        return NULL;
    PyErr_Clear();
    report->extracted = true;
    return parse(span_of_str(code), JOB_FILENAME);
}

static int compare_texts(PyObject *a, PyObject *b) {
    return a && b ? PyUnicode_Compare(a, b) : !!a - !!b;
}

static int by_place(const void *left, const void *right) {
    const struct finding *a = left, *b = right;
    if (a->place.line != b->place.line)
        return a->place.line - b->place.line;
    if (a->place.column != b->place.column)
        return a->place.column - b->place.column;
    return compare_texts(a->name, b->name); /* qsort is not stable, and the order must be */
}

static void add_event(struct scan_report *report, const char *rule, struct span subject, int line,
                      struct span message) {
    /* A reader that knows nothing of `file` shows the message beside the line. */
    CLEANUP(free_pointer)
    char *placed = report->path ? xasprintf("%s: %.*s", report->path, SPAN_ARGS(message)) : NULL;
    event_put(&report->events, &(struct event){LAYER_SCAN, span_of(rule), subject, line,
                                               placed ? span_of(placed) : message, span_of(report->path)});
    report->count++;
}

/* `line_start` is where this line's events begin: the same finding twice on a line is listed once. */
static void add_refusal(struct scan_report *report, const struct refusal *refusal, int line,
                        size_t line_start) {
    size_t before = report->events.len;
    add_event(report, refusal->rule, buf_span(&refusal->subject), line, buf_span(&refusal->message));
    const uint8_t *events = report->events.data;
    if (memmem(events + line_start, before - line_start, events + before, report->events.len - before)) {
        report->events.len = before;
        report->count--;
    }
}

static void report_findings(const struct rules *rules, struct finding *findings, size_t count,
                            struct scan_report *report) {
    qsort(findings, count, sizeof *findings, by_place);
    size_t listed = 0;
    for (size_t line_start = report->events.len; listed < count && report->events.len < MAX_FINDING_BYTES;
         listed++) {
        const struct finding *finding = &findings[listed];
        if (listed > 0 && finding->place.line != finding[-1].place.line)
            line_start = report->events.len;
        CLEANUP(refusal_free)
        struct refusal refusal = rules_refuse(rules, finding->offence, finding->name, finding->member);
        add_refusal(report, &refusal, finding->place.line, line_start);
        rules_advise(rules, &refusal, &report->hint);
    }
    if (listed < count) {
        CLEANUP(free_pointer)
        char *message =
            xasprintf("%zu more findings, from this line on, do not fit in a reply.", count - listed);
        add_event(report, "more", span_of("findings"), findings[listed].place.line, span_of(message));
    }
}

static PyObject *parse_and_walk(const struct rules *rules, struct span source, PyObject *bound,
                                struct scan_report *report) {
    OWNED PyObject *tree = parse(source, report->path ? report->path : JOB_FILENAME);
    if (!tree && !report->path && PyErr_ExceptionMatches(PyExc_SyntaxError))
        tree = parse_extracted(source, report);
    CLEANUP(walk_result_free) struct walk_result result = {0};
    if (!tree || walk_tree(rules, tree, report->path, bound, &result) < 0)
        return NULL;
    if (!report->path)
        report->suspect_line = result.suspect_line;
    if (rules->policy->scan && result.findings.len > 0)
        report_findings(rules, (struct finding *)result.findings.data,
                        result.findings.len / sizeof(struct finding), report);
    return Py_NewRef(tree);
}

PyObject *scan_source(const struct policy *policy, struct span source, PyObject *bound,
                      struct scan_report *report) {
    const struct rules *rules = rules_of(policy);
    if (!rules)
        return NULL;
    /* A tree has no cycles, and collections while it grows would only walk it again and again. */
    int was_collecting = PyGC_Disable();
    PyObject *tree = parse_and_walk(rules, source, bound, report);
    if (was_collecting)
        PyGC_Enable();
    return tree;
}

PyObject *scan_module(const struct policy *policy, struct span source, const char *path,
                      struct scan_report *report) {
    report->path = path;
    PyObject *tree = scan_source(policy, source, NULL, report);
    report->path = NULL;
    return tree;
}

int scan_compile_flags(const struct policy *policy) {
    const char *advice;
    enum import_verdict verdict = policy_judge_import(policy, span_of("asyncio"), (struct span){0}, &advice);
    return verdict == IMPORT_ALLOWED ? PyCF_ALLOW_TOP_LEVEL_AWAIT : 0;
}

void scan_report_free(struct scan_report *report) {
    buf_free(&report->events);
    buf_free(&report->hint);
    *report = (struct scan_report){0};
}
