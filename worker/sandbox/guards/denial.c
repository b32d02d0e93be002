#include "worker/sandbox/guards/denial.h"

#include "worker/sandbox/cell/events.h"
#include "worker/sandbox/stack.h"

/* paddock_cell/denials.py looks for this attribute. */
#define DENIAL_MARK "_paddock_denial_hint"

static PyObject *raise_denial(PyObject *type, const char *message, const char *hint) {
    OWNED PyObject *text = str_of_span(span_of(message));
    OWNED PyObject *advice = str_of_span(span_of(hint));
    OWNED PyObject *exception = text && advice ? PyObject_CallOneArg(type, text) : NULL;
    if (exception && PyObject_SetAttrString(exception, DENIAL_MARK, advice) == 0)
        PyErr_SetObject(type, exception);
    return NULL;
}

PyObject *deny_at(int64_t line, PyObject *type, const char *rule, const char *subject, const char *message,
                  const char *hint) {
    events_record(&(struct event){
        .layer = LAYER_RUNTIME,
        .rule = span_of(rule),
        .subject = span_of(subject),
        .line = line,
        .message = span_of(message),
    });
    return raise_denial(type, message, hint);
}

PyObject *deny(PyObject *type, const char *rule, const char *subject, const char *message, const char *hint) {
    return deny_at(stack_job_line(), type, rule, subject, message, hint);
}
