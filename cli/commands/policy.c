/* paddock policy: the rules, for a person, a model or a program. */
#include "base/text.h"
#include "cli/options/policies.h"
#include "cli/render/output.h"
#include "cli/render/prompt.h"
#include "worker/policies/describe.h"

#include <stdio.h>

static void print_text(struct span text) {
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, text, true);
    fputs(buf_str(&printable), stdout);
}

static void print_json_summary(const struct policy *policy, const char *key, struct span text) {
    CLEANUP(buf_free) struct buf line = {0};
    buf_printf(&line, "{\"name\":\"%s\",\"hash\":\"%s\",\"%s\":", policy->name, policy->hash.text, key);
    text_add_json(&line, text);
    printf("%s}\n", buf_str(&line));
}

static int show(const struct args *args) {
    const char *word = args_word(args, 1), *flag = args_text(args, "policy");
    if (args_word_count(args) > 2 || (word && flag))
        return complain(EXIT_USAGE, "policy show takes one policy");
    struct error err;
    CLEANUP(policy_set_free) struct policy_set set = {0};
    const struct policy *policy = args_policy(args, word ? word : flag, &set, &err);
    if (!policy)
        return complain(EXIT_USAGE, "%s", err.text);

    CLEANUP(buf_free) struct buf text = {0};
    bool prompt = args_flag(args, "prompt");
    (prompt ? prompt_add_for_this_host : policy_add_summary)(policy, &text);
    if (!args_flag(args, "json"))
        print_text(buf_span(&text));
    else if (prompt)
        print_json_summary(policy, "prompt", buf_span(&text));
    else
        puts(policy->json);
    return EXIT_DONE;
}

static int list(const struct args *args) {
    if (args_word_count(args) > 1 || args_text(args, "policy") || args_flag(args, "prompt"))
        return complain(EXIT_USAGE, "policy list names no policy and has no prompt: use `policy show`");
    struct error err;
    CLEANUP(policy_set_free) struct policy_set set = {0};
    if (args_policies(args, &set, &err) < 0)
        return complain(EXIT_USAGE, "%s", err.text);
    if (args_flag(args, "json")) {
        for (size_t i = 0; i < set.count; i++)
            print_json_summary(set.items[i], "description", span_of(set.items[i]->description));
        return EXIT_DONE;
    }
    CLEANUP(table_free) struct table table = {.columns = 2};
    table_add(&table, "NAME");
    table_add(&table, "DESCRIPTION");
    for (size_t i = 0; i < set.count; i++) {
        table_add(&table, "%s", set.items[i]->name);
        table_add(&table, "%s", set.items[i]->description);
    }
    table_print(&table);
    return EXIT_DONE;
}

static int run(const struct args *args) {
    struct span action = span_of(args_word(args, 0));
    if (span_is(action, "show"))
        return show(args);
    if (span_is(action, "list") || span_is(action, "ls"))
        return list(args);
    return complain(EXIT_USAGE, "policy takes `show` or `list`");
}

static const struct option options[] = {
    {"policy", "P", "the policy to show (default: research)"},
    {"prompt", NULL, "print the rules as text for a model's system prompt"},
    {0},
};

const struct command command_policy = {
    .name = "policy",
    .usage = "policy show [NAME] [--prompt]\npolicy list",
    .summary = "Show what a policy allows",
    .options = {options, policy_options},
    .run = run,
};
