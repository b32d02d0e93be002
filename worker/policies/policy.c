/* The questions that the worker and the cell ask of a policy. */
#include "worker/policies/policy.h"

#include <string.h>

bool policy_same_environment(const struct policy *a, const struct policy *b) {
    return names_equal(&a->preload, &b->preload) &&
           names_equal(&a->preload_on_demand, &b->preload_on_demand) &&
           names_equal(&a->python_path, &b->python_path) && names_equal(&a->read_paths, &b->read_paths);
}

static bool contains(struct span code, const char *word, size_t len) {
    return code.len > 0 && memmem(code.data, code.len, word, len);
}

bool policy_wants_full(const struct policy *policy, struct span code) {
    const char *previous = "";
    for (size_t i = 0; i < policy->preload_on_demand.count; i++) {
        const char *module = policy->preload_on_demand.items[i];
        size_t package = strcspn(module, ".");
        bool searched = strncmp(module, previous, package + 1) == 0;
        if (!searched && contains(code, module, package))
            return true;
        previous = module;
    }
    for (size_t i = 0; i < policy->on_demand_words.count && policy->preload_on_demand.count > 0; i++)
        if (contains(code, policy->on_demand_words.items[i], strlen(policy->on_demand_words.items[i])))
            return true;
    return false;
}

static struct span parent_module(struct span module) {
    const uint8_t *dot = memrchr(module.data, '.', module.len);
    return span_at(module.data, dot ? (size_t)(dot - module.data) : 0);
}

static bool is_forbidden(const struct policy *policy, struct span module, const char **ret_advice) {
    ssize_t rule = names_find(&policy->forbidden_imports, module);
    if (rule >= 0)
        *ret_advice = policy->forbidden_imports.advice[rule];
    return rule >= 0;
}

enum import_verdict policy_judge_import(const struct policy *policy, struct span module, struct span member,
                                        const char **ret_advice) {
    if (policy->imports.count == 0 && !policy->allow_unlisted) {
        *ret_advice = "It allows no import statements: pd and np are already bound.";
        return IMPORT_UNLISTED;
    }
    if (module.len == 0 || module.data[0] == '.') {
        *ret_advice =
            "A relative import works only inside a package of the job's `files`: use the module's full name.";
        return IMPORT_FORBIDDEN;
    }
    CLEANUP(buf_free) struct buf path = {0};
    buf_add_span(&path, module);
    if (member.data) {
        buf_add_str(&path, ".");
        buf_add_span(&path, member);
    }
    for (struct span prefix = buf_span(&path); prefix.len > 0; prefix = parent_module(prefix)) {
        if (is_forbidden(policy, prefix, ret_advice))
            return IMPORT_FORBIDDEN;
        if (names_find(&policy->imports, prefix) < 0)
            continue;
        /* As in `from pandas.io.common import os`, unless the policy lists that very member. */
        bool second_hand = prefix.len < path.len && member.data && is_forbidden(policy, member, ret_advice);
        return second_hand ? IMPORT_FORBIDDEN : IMPORT_ALLOWED;
    }
    if (policy->allow_unlisted)
        return IMPORT_ALLOWED;
    *ret_advice = "Write it with the modules that the policy allows.";
    return IMPORT_UNLISTED;
}
