/* Hands `runs` and `rerun` to client/paddock/_cli/runs/, since they need the Python client and pandas. */
#pragma once

#include "cli/command.h"
#include "schemas/pairs.h"

/* Adds what every action needs to `plan`, and becomes that program. The words from `first_word` on are the
 * action's. Returns only on failure, with the exit status. */
int runs_become(const struct args *args, const char *action, size_t first_word, struct pairs *plan);

/* This machine's policies: the built-in ones, and those of --policies. */
int runs_plan_policies(struct pairs *plan, const struct args *args, struct error *err);
