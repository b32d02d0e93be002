#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/job.h"

#include "worker/sandbox/cell/artifacts.h"
#include "worker/sandbox/cell/compiled.h"
#include "worker/sandbox/cell/ending.h"
#include "worker/sandbox/cell/failure.h"
#include "worker/sandbox/cell/files.h"
#include "worker/sandbox/cell/inputs.h"
#include "worker/sandbox/cell/notes.h"
#include "worker/sandbox/cell/pick.h"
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

/* The names that the scan is to take as bound: the usual ones, and the keys of `variables`. */
static PyObject *bound_names(PyObject *variables) {
    OWNED PyObject *usual = Py_BuildValue("[sss]", "pd", "np", "params");
    return usual ? PySequence_InPlaceConcat(usual, variables) : NULL;
}

static PyObject *scan(const struct policy *policy, struct span source, PyObject *variables,
                      struct scan_report *report) {
    OWNED PyObject *bound = bound_names(variables);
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
    if (nothing && PyCoro_CheckExact(nothing)) /* The code has `await` at its top level. */
        Py_SETREF(nothing, PyObject_CallOneArg(runtime.run_coroutine, nothing));
    if (!nothing && !exited_cleanly())
        return NULL;
    PyObject *value = PyDict_GetItemString(globals, "result");
    if (!value || value == PyDict_GetItemString(frames, "result"))
        value = PyDict_GetItemString(globals, LAST_VALUE_NAME);
    return Py_NewRef(value ? value : Py_None);
}

/* Python's own streams have no buffer, but scripts often wrap them in ones that do. */
static void flush_replaced_streams(void) {
    static const char *const names[][2] = {{"stdout", "__stdout__"}, {"stderr", "__stderr__"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        PyObject *stream = PySys_GetObject(names[i][0]);
        if (stream && stream != PySys_GetObject(names[i][1]))
            Py_XDECREF(PyObject_CallMethod(stream, "flush", NULL));
        PyErr_Clear();
    }
}

/* Takes the steps of libraries' imports that a zygote could not, since they start threads. */
static int finish_imports(void) {
    while (PyList_GET_SIZE(runtime.postponed) > 0) {
        OWNED PyObject *step = PyObject_CallMethod(runtime.postponed, "pop", NULL);
        OWNED PyObject *done = step ? PyObject_CallNoArgs(step) : NULL;
        if (!done)
            return -1;
    }
    return 0;
}

static int fix_seed(int64_t seed) {
    OWNED PyObject *done = PyObject_CallFunction(runtime.fix_seed, "L", (long long)seed);
    return done ? 0 : -1;
}

static const struct ready_policy *policy_of(struct wire_item job) {
    const struct ready_policy *ready = runtime_policy(wire_get_str(job, "policy"));
    if (!ready)
        supervisor_socket_give_up("a job names a policy that its zygote lacks");
    return ready;
}

int64_t job_set_limits(struct wire_item job) {
    return exhaustion_set_limits(wire_get(job, "limits"), policy_of(job)->policy->scratch_mb,
                                 wire_get(job, "threads").integer);
}

/* Sets `run->tree` and `run->code`, and returns the scan's suspect line. It ends a job that cannot pass. */
static int scan_and_compile(struct job_run *run, const struct ready_policy *ready, struct span source,
                            const struct job *brought, PyObject *frames) {
    struct scan_report report = {0};
    /* An earlier step may have bound any name, such as `open` for a column of prices. */
    PyObject *bound = run->is_step ? runtime.globals : frames;
    run->tree = files_declare_modules(brought) < 0 ? NULL : scan(ready->policy, source, bound, &report);
    if (report.extracted)
        notes_on_extraction();
    if (!run->tree || files_compile_modules(brought, ready, &report) < 0)
        failure_end(frames);
    if (report.count > 0)
        rejection_end(&report);
    run->code = source_compile(run->tree, scan_compile_flags(ready->policy));
    return report.suspect_line;
}

void job_run(const struct message *message, struct job_run *run) {
    struct wire_item job = wire_read(buf_span(&message->payload));
    struct span source = wire_get_str(job, "code");
    bool quiet = wire_get(job, "quiet").integer;
    const struct ready_policy *ready = policy_of(job);

    struct wire_item variables = wire_get(job, "frames");
    CLEANUP(job_free) struct job brought;
    files_read(wire_get(job, "files"), &brought);
    if (variables.count + brought.stored_file_count != message->fd_count)
        supervisor_socket_give_up("a job came without its frames or its stored files");

    OWNED PyObject *own_frames = open_frames(variables, message);
    PyObject *frames = run->is_step ? run->frames : Py_XNewRef(own_frames);
    if (!own_frames ||
        bind_names(runtime.globals, ready->builtins, wire_get(job, "params"), own_frames) < 0 ||
        PyDict_Update(frames, own_frames) < 0 || source_register(source) < 0 ||
        fix_seed(wire_get(job, "seed").integer) < 0)
        failure_end(frames);

    /* The limits come before the scan, since parsing alone can exhaust memory. */
    if (!run->is_step) {
        int64_t private_bytes = job_set_limits(job);
        if (message->fd_count > 0)
            supervisor_socket_send(CELL_FRAMES_OPEN, span_at(&private_bytes, sizeof private_bytes));
    }
    struct wire_item compiled = wire_get(job, "compiled");
    int suspect_line = 0;
    if (compiled.type == WIRE_BIN)
        run->code = compiled_load(compiled.body, &suspect_line);
    else
        suspect_line = scan_and_compile(run, ready, source, &brought, frames);
    if (!run->code)
        failure_end(frames);
    if (compiled.type == WIRE_BOOL && compiled.integer)
        compiled_send(run->code, suspect_line);
    if (brought.file_count > 0 &&
        files_write(&brought, ready->policy, frames, message->fds + variables.count) < 0)
        failure_end(frames);
    if ((brought.file_count > 0 || run->is_step) && !quiet)
        artifacts_note_existing();
    if (!quiet)
        notes_on_frames(own_frames);
    /* The steps of a chain often get the same params, and each reads some. */
    if (!quiet && !run->is_step && run->tree)
        notes_on_params(run->tree);
    notes_mark_modules();
    if (finish_imports() < 0)
        failure_end(frames);

    supervisor_socket_await(CELL_GO);
    audit_start();
    run->ending = (struct ending){.name = "ok", .suspect_line = suspect_line};
    run->value = execute(run->code, runtime.globals, frames);
    builtins_explain_missing(ready->policy);
    run->ending.tables = wire_get_str(job, "tables");
    run->ending.with_native = wire_get(job, "with_native").integer;
    run->ending.lenient = run->value != PyDict_GetItemString(runtime.globals, "result");
    bool picks = wire_get(job, "pick").type == WIRE_MAP;
    /* A check's rerun gives only its pick. */
    if (!run->value || ending_set_value(&run->ending, picks && quiet ? Py_None : run->value, !quiet) < 0)
        run->ending = failure_describe(frames);
    else if (picks)
        pick_send(job, run->value);
    flush_replaced_streams();
    if (quiet)
        return;
    if (run->value)
        notes_on_value(run->value);
    artifacts_send(run->value ? run->value : Py_None);
    /* The supervisor does not know which zygote a chain came from, and a zygote reports only listed
     * libraries. */
    notes_send_versions(run->is_step || (ready->policy->allow_unlisted && source_mentions("import")));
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
    OWNED PyObject *code = tree ? source_compile(tree, 0) : NULL;
    OWNED PyObject *value = code ? execute(code, globals, frames) : NULL;
}
