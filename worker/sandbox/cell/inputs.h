/* What a job's message and a call's have in common. */
#pragma once

#include "worker/sandbox/interpreter.h"

#include "schemas/wire.h"

/* A writable memoryview of the file, whose writes nobody else sees. Closes `fd`. */
PyObject *inputs_map(int fd);

/* A map as a dict; nil gives an empty one. */
PyObject *inputs_dict(struct wire_item map);
