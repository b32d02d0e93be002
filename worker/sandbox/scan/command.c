/* `paddock-zygote scan`. On stdin: {policy: JSON text, code, frames: [variable]}.
 * On stdout: {status, policy, events, hint, error, suspect_line}, as `paddock scan --json` prints it. */
#include "worker/sandbox/scan/scan.h"

#include "base/io.h"
#include "base/text.h"
#include "schemas/job.h"
#include "schemas/reply.h"

#include <sys/resource.h>

enum {
    INTERPRETER_MB = 256, /* of address space, on top of the policy's memory */
};

static void lower_limit(int resource, double most) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0 || (double)limit.rlim_cur <= most)
        return;
    limit.rlim_cur = (rlim_t)most;
    (void)setrlimit(resource, &limit); /* lowering a soft limit cannot fail */
}

static void limit_self(const struct limits *limits) {
    lower_limit(RLIMIT_AS, (limits->of[LIMIT_MEMORY_MB] + INTERPRETER_MB) * BYTES_PER_MB);
    lower_limit(RLIMIT_CPU, limits->of[LIMIT_CPU_S] + 1);
    lower_limit(RLIMIT_CORE, 0);
}

static PyObject *bound_names(struct wire_item frames) {
    OWNED PyObject *names = PyList_New(0);
    struct wire_item frame;
    for (struct span rest = frames.body; names && wire_next(&rest, &frame);) {
        OWNED PyObject *name = str_of_span(frame.body);
        if (!name || PyList_Append(names, name) < 0)
            return NULL;
    }
    return Py_XNewRef(names);
}

/* Some syntax errors, such as `return` outside a function, show only when the tree is compiled. */
static bool compiles(PyObject *tree, const struct policy *policy) {
    OWNED PyObject *compile = import_from("builtins", "compile");
    OWNED PyObject *code = compile ? PyObject_CallFunction(compile, "Ossi", tree, JOB_FILENAME, "exec",
                                                           scan_compile_flags(policy))
                                   : NULL;
    return code;
}

static void put_exception(struct buf *out) {
    OWNED PyObject *exception = exception_take();
    bool is_syntax = PyErr_GivenExceptionMatches(exception, PyExc_SyntaxError);
    OWNED PyObject *message = is_syntax ? PyObject_GetAttrString(exception, "msg") : PyObject_Str(exception);
    OWNED PyObject *line = is_syntax && message ? PyObject_GetAttrString(exception, "lineno") : NULL;
    job_error_put(out, &(struct job_error){
                           .type = span_of(Py_TYPE(exception)->tp_name),
                           .message = span_of_str(message),
                           .line = line && PyLong_Check(line) ? PyLong_AsLong(line) : 0,
                       });
}

static void scan_request(const struct policy *policy, struct wire_item request, struct buf *out) {
    CLEANUP(scan_report_free) struct scan_report report = {0};
    OWNED PyObject *bound = bound_names(wire_get(request, "frames"));
    OWNED PyObject *tree = bound ? scan_source(policy, wire_get_str(request, "code"), bound, &report) : NULL;
    enum status status = STATUS_REJECTED;
    if (report.count == 0)
        status = tree && compiles(tree, policy) ? STATUS_OK : STATUS_ERROR;

    wire_put_map(out, 6);
    wire_put_str(out, "status");
    wire_put_str(out, status_names[status]);
    wire_put_str(out, "policy");
    wire_put_str(out, policy->name);
    wire_put_str(out, "events");
    wire_put_array(out, report.count);
    buf_add_span(out, buf_span(&report.events));
    wire_put_str(out, "hint");
    wire_put_str(out, report.hint.len ? buf_str(&report.hint) : NULL);
    wire_put_str(out, "error");
    if (status == STATUS_ERROR)
        put_exception(out);
    else
        wire_put_nil(out);
    wire_put_str(out, "suspect_line");
    if (report.suspect_line > 0)
        wire_put_int(out, report.suspect_line);
    else
        wire_put_nil(out);
}

static int serve(struct error *err) {
    CLEANUP(buf_free) struct buf input = {0};
    if (read_all(STDIN_FILENO, JOB_MAX_BYTES, &input) < 0)
        return fail(err, EIO, "cannot read the code to scan");
    struct wire_item request = wire_read(buf_span(&input));
    static struct policy *policy; /* lasts as long as the rules made from it */
    int r = policy_parse(wire_get_str(request, "policy"), &policy, err);
    if (r == 0)
        r = interpreter_start(err);
    if (r < 0)
        return r;
    /* A SyntaxWarning would carry the code's own text to the terminal, unescaped. */
    if (scan_prepare() < 0 || PySys_SetObject("stderr", Py_None) < 0)
        return fail_python(err, "cannot prepare the scan");
    limit_self(&policy->limits);

    CLEANUP(buf_free) struct buf answer = {0};
    scan_request(policy, request, &answer);
    return write_all(STDOUT_FILENO, buf_span(&answer)) < 0 ? fail(err, EIO, "cannot write the findings") : 0;
}

int scan_main(int argc, char **argv) {
    struct error err;
    if (serve(&err) == 0)
        return EXIT_SUCCESS;
    CLEANUP(buf_free) struct buf reason = {0};
    text_add_printable(&reason, span_of(err.text), false);
    fprintf(stderr, "paddock: %s\n", buf_str(&reason));
    return EXIT_FAILURE;
}
