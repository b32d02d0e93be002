/* What becomes of an exception that nothing caught. `frames` is the job's, by variable, or NULL. */
#pragma once

#include "worker/sandbox/cell/ending.h"

/* Takes the pending exception. Where it stands for a limit, the cell ends here. */
struct ending failure_describe(PyObject *frames);

_Noreturn void failure_end(PyObject *frames);
