/* The second layer: the builtins that job code sees. */
#pragma once

#include "worker/sandbox/interpreter.h"

#include "worker/policies/policy.h"

/* A new dict to serve as the job's `__builtins__`: the policy's whitelist, with guarded forms of
 * `__import__`, `getattr` and their like. Libraries keep the real builtins. The zygote makes one per policy,
 * and `policy` must outlive it. Returns NULL with a Python exception set. */
PyObject *builtins_build(const struct policy *policy);

/* Where the pending exception is the NameError of a builtin that the whitelist left out, makes it a denial.
 */
void builtins_explain_missing(const struct policy *policy);
