/* A policy in words. Each appends whole lines. */
#pragma once

#include "worker/policies/policy.h"

/* For an operator: every setting. */
void policy_add_summary(const struct policy *policy, struct buf *out);

/* For a model's system prompt: what it needs to write a job that works. `installed` are those of its
 * `imports` that the workers have, or NULL where that is not known. */
void policy_add_prompt(const struct policy *policy, const struct names *installed, struct buf *out);
