/* A cell's last messages. */
#pragma once

#include "worker/sandbox/interpreter.h"

#include "schemas/event.h"

struct ending {
    const char *name;       /* one of those that CELL_RESULT lists */
    struct job_error error; /* absent where it has no type */
    struct span preview;
    int64_t suspect_line;
    bool lenient;      /* the value is a last expression, which the job may not have meant as one */
    struct buf scalar; /* the packed value, where it is a simple one */
    PyObject *pieces;  /* else a list of its buffers */
};

/* Packs the value, which may run the job's own methods. Returns -1 with a Python exception set. */
int ending_set_value(struct ending *ending, PyObject *value, bool with_preview);

/* Sends the value, if any, and the result, and sleeps until the cell is killed. It keeps the socket's lock,
 * and the GIL if it has that, so a thread that outlives the job adds nothing. With no value, it allocates
 * nothing. */
_Noreturn void ending_send(const struct ending *ending);
