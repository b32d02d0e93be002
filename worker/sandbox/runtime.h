/* What a zygote gets ready once, so that a job has nothing to import or look up. Cells inherit it. */
#pragma once

#include "worker/sandbox/interpreter.h"

#include "worker/policies/policy.h"

struct ready_policy {
    struct policy *policy;
    PyObject *builtins;
};

struct runtime {
    struct ready_policy *policies;
    size_t policy_count;
    bool landlocked;

    PyObject *globals;    /* of the real `__main__` */
    PyObject *line_cache; /* linecache.cache */
    PyObject *versions;   /* packed, as bytes */
    PyObject *loadable;   /* the same: the libraries that jobs may import, and that are not loaded yet */
    PyObject *postponed;  /* a list of functions, for a cell to call before its job */
    PyObject *read_paths; /* a list of bytes */

    PyObject *compile;
    PyObject *assign_type, *expr_type, *name_type, *store; /* from `ast` */

    PyObject *decode_frame, *pack, *unpack, *preview; /* from the codec */
    PyObject *fix_seed, *describe_failure, *flush_files, *draw_charts, *run_call, *pick, *end_step;
    PyObject *declare_modules, *provide_module, *write_files;
    PyObject *run_coroutine, *unused_params, *dropped_value, *describe_imports;
};

extern struct runtime runtime;

/* Starts Python and imports all that a ZYGOTE_CONFIGURE message asks for. */
int runtime_start(struct wire_item configuration, struct error *err);

/* NULL where the zygote was given no policy of that name. */
const struct ready_policy *runtime_policy(struct span name);
