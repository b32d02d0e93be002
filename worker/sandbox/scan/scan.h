/* The first layer: a walk over CPython's own syntax tree. */
#pragma once

#include "worker/sandbox/interpreter.h"

#include "schemas/event.h"
#include "worker/policies/policy.h"

struct scan_report {
    struct buf events; /* `count` packed events, in the order of the source */
    size_t count;
    struct buf hint;      /* what to do instead, for `error.hint` */
    int64_t suspect_line; /* the first line that looks like look-ahead, such as shift(-1); else 0 */
    bool extracted;       /* The text did not parse, and the code was taken out of it. */
    const char *path;     /* of the module that is being scanned; NULL for the job's code */
};

/* Once, after interpreter_start. Returns -1 with a Python exception set. */
int scan_prepare(void);

/* Parses `source` and fills `report`, which starts as {0}. `bound` is a list of the names that the job finds
 * already bound, such as its frames. Returns the ast.Module, or NULL with a Python exception set: a
 * SyntaxError also for NUL bytes and for nesting too deep to parse. */
PyObject *scan_source(const struct policy *policy, struct span source, PyObject *bound,
                      struct scan_report *report);

/* The same for the job's module at `path`. Its findings are added to those in `report`, and name the file. */
PyObject *scan_module(const struct policy *policy, struct span source, const char *path,
                      struct scan_report *report);

/* The flags to compile a job's tree with. A policy that allows asyncio allows `await` at the top level. */
int scan_compile_flags(const struct policy *policy);

void scan_report_free(struct scan_report *report);

/* The whole of `paddock-zygote scan`, which serves `paddock scan` without importing pandas. */
int scan_main(int argc, char **argv);
