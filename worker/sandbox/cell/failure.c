#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/failure.h"

#include "worker/sandbox/guards/audit.h"
#include "worker/sandbox/guards/exhaustion.h"
#include "worker/sandbox/guards/reach.h"

/* The result borrows from `failure`, which is therefore never freed. */
static struct span text_field(PyObject *failure, const char *name) {
    OWNED PyObject *text = PyObject_GetAttrString(failure, name);
    PyErr_Clear();
    return span_of_str(text);
}

static int64_t line_field(PyObject *failure, const char *name) {
    OWNED PyObject *line = PyObject_GetAttrString(failure, name);
    long number = line ? PyLong_AsLong(line) : 0;
    PyErr_Clear();
    return number > 0 && number <= INT32_MAX ? number : 0;
}

/* The job shares the interpreter with the code that describes its failure, and can have broken that. */
static struct ending undescribed(PyObject *exception) {
    PyErr_Clear();
    struct job_error error = {
        .type = span_of(exception ? Py_TYPE(exception)->tp_name : "SystemError"),
        .message = span_of("the exception could not be described"),
    };
    return (struct ending){.name = "error", .error = error};
}

struct ending failure_describe(PyObject *frames) {
    PyObject *exception = exception_take();
    if (Py_GetRecursionLimit() < 1000)
        Py_SetRecursionLimit(1000);
    PyObject *failure = exception ? PyObject_CallFunction(runtime.describe_failure, "OOy", exception,
                                                          frames ? frames : Py_None,
                                                          runtime.landlocked ? reach_scratch() : "/")
                                  : NULL;
    struct span name = failure ? text_field(failure, "ending") : (struct span){0};
    if (!name.data)
        return undescribed(exception);

    struct job_error error = {
        .type = text_field(failure, "type"),
        .message = text_field(failure, "message"),
        .line = line_field(failure, "line"),
        .traceback = text_field(failure, "traceback"),
        .hint = text_field(failure, "hint"),
    };
    if (span_is(name, "memory"))
        exhaustion_end_memory(error);
    struct span rule = text_field(failure, "rule");
    if (rule.data)
        audit_late_denial(rule, text_field(failure, "subject"), line_field(failure, "denial_line"));
    return (struct ending){.name = (const char *)name.data, .error = error};
}

void failure_end(PyObject *frames) {
    struct ending ending = failure_describe(frames);
    ending_send(&ending);
}
