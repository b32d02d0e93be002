/* A policy in the form that the scan and the guarded builtins look things up in, and the words in which both
 * refuse something. */
#pragma once

#include "worker/sandbox/interpreter.h"

#include "worker/policies/policy.h"

struct rules {
    const struct policy *policy;
    PyObject *withheld;   /* set: the builtins that job code may not name */
    PyObject *attributes; /* set: the forbidden ones */
};

/* Made on first use and kept for good, so that a zygote's cells inherit them. `policy` must last as long.
 * Returns NULL with a Python exception set. */
const struct rules *rules_of(const struct policy *policy);

enum offence {
    OFFENCE_IMPORT,
    OFFENCE_BUILTIN,
    OFFENCE_ATTRIBUTE,
    OFFENCE_CLASS,
};

struct refusal {
    const char *rule;
    struct buf subject;
    struct buf message; /* ends with the advice */
    const char *advice;
    bool lists_choices; /* the hint should go on to list what is allowed */
};

/* From now on, every policy allows importing these: a set of the full names of the job's own modules. It
 * takes the reference. */
void rules_set_own_modules(PyObject *names);

/* `member` is NULL, or the name after `import` in a from-import. A relative module starts with its dots. */
bool rules_allow_import(const struct rules *rules, PyObject *module, PyObject *member);

/* `name` is the module, builtin, attribute or class. */
struct refusal rules_refuse(const struct rules *rules, enum offence offence, PyObject *name,
                            PyObject *member);

/* Appends the refusal's advice to a hint, unless the hint has it already. */
void rules_advise(const struct rules *rules, const struct refusal *refusal, struct buf *hint);
void refusal_free(struct refusal *refusal);
