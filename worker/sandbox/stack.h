/* Where the job's code is, read from the interpreter's own frames. Nothing here allocates, locks or needs the
 * GIL, so it serves in a signal handler and when no memory is left. */
#pragma once

#include "base/buf.h"

struct stack_frame {
    int line;
    const char *function; /* "?" where the name is not ASCII */
};

/* The job's innermost line on this thread; 0 where it has none. */
int stack_job_line(void);

/* Up to `most` of the job's frames, innermost first, for a job that is about to end. A thread that runs none
 * of the job's code gives the main thread's frames, which may be changing: too risky for a job that goes on.
 */
size_t stack_last_frames(struct stack_frame *frames, size_t most);

/* Whether this thread is, below the job's innermost frame, in a file whose name holds one of `parts`. */
bool stack_passes_through(const char *const *parts, size_t count);

/* The function that a frame is about to run: a borrowed PyObject. */
struct _PyInterpreterFrame;
void *stack_function_of(struct _PyInterpreterFrame *frame);
