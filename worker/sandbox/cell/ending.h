/* A cell's last messages. */
#pragma once

#include "worker/sandbox/interpreter.h"

#include "schemas/event.h"
#include "worker/messages.h"

#include <sys/uio.h>

struct ending {
    const char *name;       /* one of those that CELL_RESULT lists */
    struct job_error error; /* absent where it has no type */
    PyObject *preview;      /* a str, or NULL */
    int64_t suspect_line;
    enum fork_obstacle obstacle;
    bool lenient;       /* the value is a last expression, which the job may not have meant as one */
    struct span tables; /* the job's field */
    bool with_native;   /* The value is sent as a pair: native, and then in that form. */
    struct buf scalar;  /* the packed value, where it is a simple one */
    PyObject *pieces;   /* else a list of its buffers */
};

/* Packs the value, which may run the job's own methods. Returns -1 with a Python exception set. */
int ending_set_value(struct ending *ending, PyObject *value, bool with_preview);

/* Sends the value, if any, and the result, and sleeps until the cell is killed. It keeps the socket's lock,
 * and the GIL if it has that, so a thread that outlives the job adds nothing. With no value, it allocates
 * nothing. */
_Noreturn void ending_send(const struct ending *ending);

/* The same in two parts, for a step or a call after which the cell goes on. Each frees what it has sent. The
 * second keeps the socket's lock, and returns. */
void ending_send_value(struct ending *ending);
void ending_send_result(struct ending *ending);

/* One of a list of packed pieces. Its bytes stay put while the list holds it and this thread has the GIL. */
struct iovec ending_piece_at(PyObject *pieces, Py_ssize_t index);
