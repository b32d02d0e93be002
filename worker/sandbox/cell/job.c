/* job_run frees little of what it made: the cell ends with its job, and freeing would only dirty more pages.
 */
#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/job.h"

#include "worker/sandbox/cell/artifacts.h"
#include "worker/sandbox/cell/ending.h"
#include "worker/sandbox/cell/failure.h"
#include "worker/sandbox/cell/files.h"
#include "worker/sandbox/cell/inputs.h"
#include "worker/sandbox/cell/rejection.h"
#include "worker/sandbox/guards/audit.h"
#include "worker/sandbox/guards/builtins.h"
#include "worker/sandbox/guards/exhaustion.h"
#include "worker/sandbox/scan/scan.h"
#include "worker/sandbox/source.h"

/* A dict of the job's frames, by variable. */
static PyObject *open_frames(struct wire_item variables, const struct message *message) {
    OWNED PyObject *frames = PyDict_New();
    struct wire_item variable;
    const int *fd = message->fds;
    for (struct span rest = variables.body; frames && wire_next(&rest, &variable); fd++) {
        OWNED PyObject *name = str_of_span(variable.body);
        OWNED PyObject *view = name ? inputs_map(*fd) : NULL;
        OWNED PyObject *frame = view ? PyObject_CallOneArg(runtime.decode_frame, view) : NULL;
        if (!frame || PyDict_SetItem(frames, name, frame) < 0)
            return NULL;
    }
    return Py_XNewRef(frames);
}

static int bind_names(PyObject *globals, PyObject *builtins, struct wire_item params, PyObject *frames) {
    OWNED PyObject *values = inputs_dict(params);
    if (!values || PyDict_SetItemString(globals, "params", values) < 0 || PyDict_Update(globals, frames) < 0)
        return -1;
    return PyDict_SetItemString(globals, "__builtins__", builtins);
}

/* The names that the scan is to take as bound. */
static PyObject *bound_names(PyObject *frames) {
    OWNED PyObject *usual = Py_BuildValue("[sss]", "pd", "np", "params");
    return usual ? PySequence_InPlaceConcat(usual, frames) : NULL;
}

static PyObject *scan(const struct policy *policy, struct span source, PyObject *frames,
                      struct scan_report *report) {
    OWNED PyObject *bound = bound_names(frames);
    return bound ? scan_source(policy, source, bound, report) : NULL;
}

/* Whether the pending exception is `sys.exit()` or `sys.exit(0)`, which is then cleared. */
static bool exited_cleanly(void) {
    if (!PyErr_ExceptionMatches(PyExc_SystemExit))
        return false;
    PyObject *exception = exception_take();
    PyObject *code = ((PySystemExitObject *)exception)->code;
    if (!code || code == Py_None || (PyLong_Check(code) && PyObject_Not(code) == 1))
        return true;
    PyErr_Restore(Py_NewRef(Py_TYPE(exception)), exception, PyException_GetTraceback(exception));
    return false;
}

/* Runs the job's code, and gives its value. */
static PyObject *execute(PyObject *code, PyObject *globals, PyObject *frames) {
    OWNED PyObject *nothing = PyEval_EvalCode(code, globals, globals);
    if (!nothing && !exited_cleanly())
        return NULL;
    PyObject *value = PyDict_GetItemString(globals, "result");
    if (!value || value == PyDict_GetItemString(frames, "result"))
        value = PyDict_GetItemString(globals, LAST_VALUE_NAME);
    return Py_NewRef(value ? value : Py_None);
}

static int fix_seed(int64_t seed) {
    OWNED PyObject *done = PyObject_CallFunction(runtime.fix_seed, "L", (long long)seed);
    return done ? 0 : -1;
}

void job_run(const struct message *message) {
    struct wire_item job = wire_read(buf_span(&message->payload));
    struct span source = wire_get_str(job, "code");
    bool quiet = wire_get(job, "quiet").integer;
    const struct ready_policy *ready = runtime_policy(wire_get_str(job, "policy"));
    if (!ready)
        supervisor_socket_give_up("a job names a policy that its zygote lacks");

    struct wire_item variables = wire_get(job, "frames");
    struct job brought;
    files_read(wire_get(job, "files"), &brought);
    if (variables.count + brought.stored_file_count != message->fd_count)
        supervisor_socket_give_up("a job came without its frames or its stored files");

    PyObject *frames = open_frames(variables, message);
    if (!frames || bind_names(runtime.globals, ready->builtins, wire_get(job, "params"), frames) < 0 ||
        source_register(source) < 0 || fix_seed(wire_get(job, "seed").integer) < 0)
        failure_end(frames);

    /* The limits come before the scan, since parsing alone can exhaust memory. */
    int64_t private_bytes = exhaustion_set_limits(wire_get(job, "limits"), ready->policy->scratch_mb,
                                                  wire_get(job, "threads").integer);
    if (message->fd_count > 0)
        supervisor_socket_send(CELL_FRAMES_OPEN, span_at(&private_bytes, sizeof private_bytes));
    struct scan_report report = {0};
    PyObject *tree =
        files_declare_modules(&brought) < 0 ? NULL : scan(ready->policy, source, frames, &report);
    if (!tree || files_compile_modules(&brought, ready, &report) < 0)
        failure_end(frames);
    if (report.count > 0)
        rejection_end(&report);
    PyObject *code = source_compile(tree);
    if (!code)
        failure_end(frames);
    if (brought.file_count > 0) {
        if (files_write(&brought, ready->policy, frames, message->fds + variables.count) < 0)
            failure_end(frames);
        artifacts_note_existing();
    }

    supervisor_socket_await(CELL_GO);
    audit_start();
    struct ending ending = {.name = "ok", .suspect_line = report.suspect_line};
    PyObject *value = execute(code, runtime.globals, frames);
    builtins_explain_missing(ready->policy);
    ending.lenient = value != PyDict_GetItemString(runtime.globals, "result");
    if (!value || ending_set_value(&ending, value, !quiet) < 0)
        ending = failure_describe(frames);
    if (!quiet)
        artifacts_send(value ? value : Py_None);
    ending_send(&ending);
}

void job_rehearse(struct span source) {
    const struct ready_policy *ready = &runtime.policies[0];
    /* The job's own namespace and source get only what the job will replace. */
    OWNED PyObject *frames = PyDict_New();
    if (!frames || bind_names(runtime.globals, ready->builtins, (struct wire_item){0}, frames) < 0 ||
        source_register(span_of("")) < 0 || fix_seed(0) < 0)
        return;
    OWNED PyObject *globals = PyDict_Copy(runtime.globals);
    if (!globals)
        return;
    CLEANUP(scan_report_free) struct scan_report report = {0};
    OWNED PyObject *tree = scan(ready->policy, source, frames, &report);
    OWNED PyObject *code = tree ? source_compile(tree) : NULL;
    OWNED PyObject *value = code ? execute(code, globals, frames) : NULL;
}
