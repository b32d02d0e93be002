/* A policy as a JSON document. */
#pragma once

#include "worker/policies/policy.h"

struct policy_source {
    struct span json;
    const char *default_name;
    const char *folder; /* what its paths are relative to; NULL takes them as they are, unchecked */
};

/* Reads one document over the policy in `parents` that it extends. -ENOENT where there is no such parent. */
int policy_read(const struct policy_source *source, const struct policy_set *parents, struct policy **ret,
                struct error *err);
