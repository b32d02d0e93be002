/* A policy's rules for a model, naming no module that a job could not import. */
#pragma once

#include "worker/policies/policy.h"

/* For workers that use this host's Python, which is asked what it has. Where it cannot be run, the text says
 * that the modules may be missing. */
void prompt_add_for_this_host(const struct policy *policy, struct buf *out);
