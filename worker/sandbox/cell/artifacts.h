/* What a job leaves behind. */
#pragma once

#include "worker/sandbox/interpreter.h"

/* Sends the regular files under the scratch folder, and the charts: those shown, open, or in `value`. */
void artifacts_send(PyObject *value);

/* Call it before the job's code runs. The files that are there now become artifacts only if they change. */
void artifacts_note_existing(void);

/* Writes what Python's file objects still hold. artifacts_send does this itself. */
void artifacts_flush_files(void);
