/* Calls that commonly let a row see later rows. They only point the look-ahead check's verdict at a line. */
#pragma once

#include "worker/sandbox/interpreter.h"

/* Returns -1 with a Python exception set. */
int suspects_prepare(void);

/* The line of this ast.Call if it looks like look-ahead, else 0. */
int suspect_line(PyObject *call);
