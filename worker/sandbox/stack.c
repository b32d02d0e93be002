/* The public frame API makes objects, so this one file reads CPython's internal frames, as faulthandler does.
 */
#define Py_BUILD_CORE_MODULE
#include "worker/sandbox/interpreter.h"

#include "worker/sandbox/stack.h"

#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#else
#include <internal/pycore_frame.h>
#endif

typedef struct _PyInterpreterFrame frame_t;

static frame_t *innermost_frame(PyThreadState *thread) {
    if (!thread)
        return NULL;
#if PY_VERSION_HEX >= 0x030D0000
    return thread->current_frame;
#else
    return thread->cframe->current_frame;
#endif
}

/* NULL for the frames that only mark a call from C. */
static PyCodeObject *code_of(frame_t *frame) {
#if PY_VERSION_HEX >= 0x030D0000
    return _PyFrame_IsIncomplete(frame) ? NULL : _PyFrame_GetCode(frame);
#else
    return frame->f_code;
#endif
}

void *stack_function_of(frame_t *frame) {
#if PY_VERSION_HEX >= 0x030E0000
    return _PyFrame_GetFunction(frame);
#elif PY_VERSION_HEX >= 0x030C0000
    return frame->f_funcobj;
#else
    return frame->f_func;
#endif
}

static const char *ascii_of(PyObject *text) {
    return PyUnicode_IS_COMPACT_ASCII(text) ? PyUnicode_DATA(text) : "?";
}

static bool is_job_code(const PyCodeObject *code) {
    return code && strcmp(ascii_of(code->co_filename), JOB_FILENAME) == 0;
}

static size_t job_frames(PyThreadState *thread, struct stack_frame *frames, size_t most) {
    size_t count = 0;
    for (frame_t *frame = innermost_frame(thread); frame && count < most; frame = frame->previous) {
        PyCodeObject *code = code_of(frame);
        if (!is_job_code(code))
            continue;
        int line = PyCode_Addr2Line(code, _PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT));
        /* A loop's jump back, where a signal often lands, may belong to no line. The one before it does. */
        for (int at = _PyInterpreterFrame_LASTI(frame) - 1; line <= 0 && at >= 0; at--)
            line = PyCode_Addr2Line(code, at * (int)sizeof(_Py_CODEUNIT));
        frames[count++] =
            (struct stack_frame){line > 0 ? line : code->co_firstlineno, ascii_of(code->co_name)};
    }
    return count;
}

int stack_job_line(void) {
    struct stack_frame frame;
    return job_frames(PyGILState_GetThisThreadState(), &frame, 1) ? frame.line : 0;
}

static PyThreadState *main_thread(void) {
    PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
    while (thread && thread->next)
        thread = thread->next;
    return thread;
}

size_t stack_last_frames(struct stack_frame *frames, size_t most) {
    size_t count = job_frames(PyGILState_GetThisThreadState(), frames, most);
    return count ? count : job_frames(main_thread(), frames, most);
}

/* A job's module is compiled under its relative path, and a library under an absolute one or a name in <>. */
static bool is_module_code(const PyCodeObject *code) {
    Py_UCS4 first = code ? PyUnicode_READ_CHAR(code->co_filename, 0) : 0;
    return first && first != '/' && first != '<';
}

bool stack_passes_through(const char *const *parts, size_t count) {
    for (frame_t *frame = innermost_frame(PyGILState_GetThisThreadState()); frame; frame = frame->previous) {
        PyCodeObject *code = code_of(frame);
        if (is_job_code(code) || is_module_code(code))
            break;
        for (size_t i = 0; code && i < count; i++)
            if (strstr(ascii_of(code->co_filename), parts[i]))
                return true;
    }
    return false;
}
