/* --policies, for the commands that need an operator's policies. */
#pragma once

#include "cli/command.h"
#include "worker/policies/policy.h"

extern const struct option policy_options[];

/* The built-in policies and those that --policies names. The caller frees them with policy_set_free. */
int args_policies(const struct args *args, struct policy_set *ret, struct error *err);

/* The same into `set`, and then the one called `name`: `research` for NULL. Gives NULL on failure. */
const struct policy *args_policy(const struct args *args, const char *name, struct policy_set *set,
                                 struct error *err);
