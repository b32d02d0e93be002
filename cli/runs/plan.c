#include "cli/runs/plan.h"

#include "base/paths.h"
#include "cli/options/policies.h"
#include "cli/pandas.h"
#include "schemas/wire.h"

int runs_plan_policies(struct pairs *plan, const struct args *args, struct error *err) {
    CLEANUP(policy_set_free) struct policy_set all = {0};
    if (args_policies(args, &all, err) < 0)
        return -EINVAL;
    struct buf *out = pairs_at(plan, "policies");
    wire_put_map(out, all.count);
    for (size_t i = 0; i < all.count; i++) {
        const struct policy *policy = all.items[i];
        wire_put_str(out, policy->name);
        wire_put_map(out, 3);
        wire_put_str(out, "hash");
        wire_put_str(out, policy->hash.text);
        wire_put_str(out, "json");
        wire_put_str(out, policy->json);
        wire_put_str(out, "is_own");
        wire_put_bool(out, !policy->is_built_in);
    }
    return 0;
}

int runs_become(const struct args *args, const char *action, size_t first_word, struct pairs *plan) {
    wire_put_str(pairs_at(plan, "action"), action);
    wire_put_str(pairs_at(plan, "version"), PADDOCK_VERSION);
    wire_put_str(pairs_at(plan, "program"), path_paddock());
    wire_put_str(pairs_at(plan, "queue"), args_queue(args));
    wire_put_bool(pairs_at(plan, "json"), args_flag(args, "json"));
    struct buf *words = pairs_at(plan, "words");
    wire_put_array(words, args_word_count(args) - first_word);
    for (size_t i = first_word; i < args_word_count(args); i++)
        wire_put_str(words, args_word(args, i));

    CLEANUP(buf_free) struct buf packed = {0};
    pairs_put(&packed, plan);
    struct error err;
    return complain_error(pandas_become("paddock._cli.runs", buf_span(&packed), &err), &err);
}
