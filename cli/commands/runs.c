#include "base/text.h"
#include "cli/options/policies.h"
#include "cli/runs/plan.h"
#include "schemas/wire.h"

#include <math.h>
#include <string.h>

static const struct option options[] = {
    {"status", "STATUS", "for show: only the jobs that ended so"},
    {"iteration", "N", "for show: only that iteration's jobs"},
    {"count", "N", "for ls and show: at most this many (50, or all with --json)"},
    {"after", "NAME", "for ls and show: start after this run or job, as for the next page"},
    {"ttl", "SPAN", "for extend: how long from now it must last: 90s, 30m, 12h, 7d"},
    {"force", NULL, "for rm: first cancel the jobs that wait or run"},
    {0},
};

static const struct action {
    const char *name;
    const char *words;
    size_t least_words, most_words;
    const char *options[4];
} actions[] = {
    {"ls", "[TEXT]", 0, 1, {"count", "after"}},
    {"show", "RUN [ID...]", 1, SIZE_MAX, {"count", "after", "status", "iteration"}},
    {"export", "RUN FILE [ID]", 2, 3},
    {"extend", "RUN --ttl SPAN", 1, 1, {"ttl"}},
    {"rm", "RUN...", 1, SIZE_MAX, {"force"}},
};

static bool takes(const struct action *action, const char *option) {
    for (size_t i = 0; i < COUNT_OF(action->options) && action->options[i]; i++)
        if (strcmp(action->options[i], option) == 0)
            return true;
    return false;
}

static const struct action *read_action(const struct args *args, struct error *err) {
    struct span word = span_of(args_word(args, 0));
    const struct action *action = span_is(word, "list") ? &actions[0] : NULL; /* as `dlq` spells it */
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (span_is(word, actions[i].name))
            action = &actions[i];
    if (!action) {
        error_set(err, "`runs` takes ls, show, export, extend or rm; see `paddock runs --help`");
        return NULL;
    }
    size_t words = args_word_count(args) - 1;
    if (words < action->least_words || words > action->most_words ||
        (takes(action, "ttl") && !args_text(args, "ttl"))) {
        error_set(err, "usage: paddock runs %s %s", action->name, action->words);
        return NULL;
    }
    for (const struct option *option = options; option->name; option++) {
        if (args_flag(args, option->name) && !takes(action, option->name)) {
            error_set(err, "`runs %s` takes no --%s", action->name, option->name);
            return NULL;
        }
    }
    return action;
}

static int plan_int(struct pairs *plan, const struct args *args, const char *name, int64_t least,
                    struct error *err) {
    int64_t value = -1;
    if (args_int(args, name, least, INT64_MAX, &value, err) < 0)
        return -EINVAL;
    if (value >= 0)
        wire_put_int(pairs_at(plan, name), value);
    return 0;
}

static int plan_ttl(struct pairs *plan, const char *text, struct error *err) {
    double seconds;
    if (!text_to_seconds(text, &seconds) || !(seconds >= 1 && seconds <= INT32_MAX))
        return fail(err, EINVAL, "--ttl must be a span such as 90s, 30m, 12h or 7d, not \"%s\"", text);
    wire_put_int(pairs_at(plan, "ttl_s"), (int64_t)ceil(seconds));
    return 0;
}

static int read_options(struct pairs *plan, const struct args *args, struct error *err) {
    static const char *const texts[] = {"status", "after"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (args_text(args, texts[i]))
            wire_put_str(pairs_at(plan, texts[i]), args_text(args, texts[i]));
    wire_put_bool(pairs_at(plan, "force"), args_flag(args, "force"));
    if (plan_int(plan, args, "count", 1, err) < 0 || plan_int(plan, args, "iteration", 0, err) < 0)
        return -EINVAL;
    return args_text(args, "ttl") ? plan_ttl(plan, args_text(args, "ttl"), err) : 0;
}

static int run(const struct args *args) {
    struct error err;
    CLEANUP(pairs_free) struct pairs plan = {0};
    const struct action *action = read_action(args, &err);
    if (!action || read_options(&plan, args, &err) < 0 ||
        (strcmp(action->name, "export") == 0 && runs_plan_policies(&plan, args, &err) < 0))
        return complain_error(-EINVAL, &err);
    wire_put_str(pairs_at(&plan, "url"), args_url(args));
    return runs_become(args, action->name, 1, &plan);
}

const struct command command_runs = {
    .name = "runs",
    .usage = "runs ls [TEXT] [--count N] [--after RUN]\n"
             "runs show RUN [ID...] [--status STATUS] [--iteration N] [--count N] [--after ID]\n"
             "runs export RUN FILE.zip|FILE.ipynb [ID]\n"
             "runs extend RUN --ttl SPAN\n"
             "runs rm RUN... [--force]",
    .summary = "List, show, export, keep or remove the records of runs",
    .options = {options, policy_options},
    .run = run,
};
