/* What a cell tells of a job besides its ending: the reply's notes, and the libraries that it imported. Each
 * function looks for a sign in C first, so that an ordinary job runs no Python for them. None of them fails.
 */
#pragma once

#include "worker/sandbox/interpreter.h"

/* Notes that the code was taken out of other text. It leaves a pending exception alone. */
void notes_on_extraction(void);

/* Notes which of `frames` have no rows. */
void notes_on_frames(PyObject *frames);

/* Notes the params that the code in `tree` never reads. Call it before the code runs. */
void notes_on_params(PyObject *tree);

/* Notes a last expression that lost to `result`. */
void notes_on_value(PyObject *value);

/* Call the first before any of the job's code runs, and the second after it. Unless `always`, that says
 * nothing where the zygote's own versions hold. */
void notes_mark_modules(void);
void notes_send_versions(bool always);
