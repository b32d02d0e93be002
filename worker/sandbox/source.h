/* The job's source text. */
#pragma once

#include "worker/sandbox/interpreter.h"

/* What the last statement is assigned to, where it is an expression. No code can spell this name. */
#define LAST_VALUE_NAME "<last value>"

/* Remembers `source`, and gives it to linecache for tracebacks, warnings and inspect.getsource. */
int source_register(struct span source);

/* Appends a line as a traceback shows it, in under 512 bytes. `function` may be NULL. */
void source_add_frame(struct buf *out, int64_t line, const char *function);

/* Remembers one of the job's modules, for the next two functions. */
void source_register_module(struct span path, struct span source);

/* Appends a line of a module, as source_add_frame does. */
void source_add_module_frame(struct buf *out, struct span path, int64_t line);

/* Whether the job's code or one of its modules holds `text`. */
bool source_mentions(const char *text);

/* Compiles an ast.Module, which it changes so as to keep its last value. `flags` are compile()'s. */
PyObject *source_compile(PyObject *tree, int flags);
