/* A policy as a JSON document. */
#pragma once

#include "worker/policies/policy.h"

struct policy_source {
    struct span json;
    const char *default_name;
    const char *folder; /* what its paths are relative to; NULL takes them as they are, unchecked */
};

/* Reads one document over the policy in `parents` that it extends. */
int policy_read(const struct policy_source *source, const struct policy_set *parents, struct policy **ret,
                struct error *err);

/* Its name and the name that it extends ("" for none), unchecked and to be freed: enough to order files. */
void policy_peek(const struct policy_source *source, char **ret_name, char **ret_parent);
