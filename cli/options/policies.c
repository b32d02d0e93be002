#include "cli/options/policies.h"

const struct option policy_options[] = {
    {"policies", "PATH", "a policy file, or a folder of them", .repeats = true, .setting = true},
    {0},
};

int args_policies(const struct args *args, struct policy_set *ret, struct error *err) {
    size_t count = 0;
    const char *const *paths = args_all(args, "policies", &count);
    return policy_set_load(paths, count, ret, err);
}

const struct policy *args_policy(const struct args *args, const char *name, struct policy_set *set,
                                 struct error *err) {
    return args_policies(args, set, err) < 0 ? NULL : policy_set_find(set, name ? name : "research", err);
}
