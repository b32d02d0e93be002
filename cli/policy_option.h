/* --policies, for the commands that need an operator's policies. */
#pragma once

#include "cli/command.h"
#include "worker/policies/policy.h"

extern const struct option policy_options[];

/* The built-in policies and those that --policies names. The caller frees them with policy_set_free. */
int args_policies(const struct args *args, struct policy_set *ret, struct error *err);
