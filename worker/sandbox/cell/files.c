#include "worker/sandbox/cell/files.h"

#include "worker/sandbox/guards/reach.h"
#include "worker/sandbox/scan/rules.h"
#include "worker/sandbox/source.h"
#include "worker/sandbox/supervisor_socket.h"

void files_read(struct wire_item files, struct job *ret) {
    struct error err;
    *ret = (struct job){0};
    if (files.type != WIRE_NIL && job_files_parse(files, ret, &err) < 0)
        supervisor_socket_give_up(err.text);
}

/* Takes the reference to `value`, which may be NULL after a failure. */
static int set_by_path(PyObject *dict, const struct job_file *file, PyObject *value) {
    OWNED PyObject *owned = value;
    OWNED PyObject *path = owned ? str_of_span(file->path) : NULL;
    return path ? PyDict_SetItem(dict, path, owned) : -1;
}

int files_declare_modules(const struct job *job) {
    if (job->file_count == 0)
        return 0;
    OWNED PyObject *sources = PyDict_New();
    for (size_t i = 0; sources && i < job->file_count; i++) {
        const struct job_file *file = &job->files[i];
        if (job_path_is_module(file->path) && set_by_path(sources, file, str_of_span(file->content)) < 0)
            return -1;
    }
    PyObject *names =
        sources ? PyObject_CallFunctionObjArgs(runtime.declare_modules, sources, runtime.read_paths, NULL)
                : NULL;
    if (!names)
        return -1;
    rules_set_own_modules(names);
    return 0;
}

static int compile_module(const struct job_file *file, const struct ready_policy *ready,
                          struct scan_report *report) {
    CLEANUP(free_pointer) char *path = span_dup(file->path);
    source_register_module(file->path, file->content);
    OWNED PyObject *tree = scan_module(ready->policy, file->content, path, report);
    if (!tree || report->count > 0)
        return tree ? 0 : -1;
    OWNED PyObject *code = PyObject_CallFunction(runtime.compile, "Ossii", tree, path, "exec", 0, 1);
    OWNED PyObject *done =
        code ? PyObject_CallFunction(runtime.provide_module, "sOO", path, code, ready->builtins) : NULL;
    return done ? 0 : -1;
}

int files_compile_modules(const struct job *job, const struct ready_policy *ready,
                          struct scan_report *report) {
    for (size_t i = 0; i < job->file_count; i++)
        if (job_path_is_module(job->files[i].path) && compile_module(&job->files[i], ready, report) < 0)
            return -1;
    return 0;
}

/* As paddock_cell.files.Content. */
static PyObject *content_of(const struct job_file *file, const int **stored) {
    if (file->kind == FILE_STORED)
        return PyLong_FromLong(*(*stored)++);
    if (file->kind == FILE_OF_FRAME)
        return str_of_span(file->variable);
    return PyBytes_FromStringAndSize((const char *)file->content.data, (Py_ssize_t)file->content.len);
}

int files_write(const struct job *job, const struct policy *policy, PyObject *frames, const int *stored) {
    OWNED PyObject *contents = PyDict_New();
    for (size_t i = 0; contents && i < job->file_count; i++)
        if (set_by_path(contents, &job->files[i], content_of(&job->files[i], &stored)) < 0)
            return -1;
    OWNED PyObject *done =
        contents ? PyObject_CallFunction(runtime.write_files, "OOydL", contents, frames, reach_scratch(),
                                         policy->scratch_mb, (long long)policy->scratch_files)
                 : NULL;
    return done ? 0 : -1;
}
