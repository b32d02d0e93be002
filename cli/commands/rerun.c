#include "base/string_list.h"
#include "cli/local/private.h"
#include "cli/runs/plan.h"
#include "schemas/wire.h"

static const struct option options[] = {
    {"run", "RUN", "take the jobs from this run's record on the queue"},
    {"wait", "SECONDS", "how long to wait for a worker or for Redis (default 3)"},
    {"limit", "K=V", "private worker: allow this much memory_mb, cpu_s, wall_s or output_mb", .repeats = true,
     .setting = true},
    {0},
};

static void plan_worker_flags(struct pairs *plan, const struct args *args) {
    CLEANUP(strings_free) struct strings flags = {0};
    private_add_flags(&flags, args);
    if (args_flag(args, "verbose"))
        strings_add(&flags, "--verbose");
    if (args_text(args, "config"))
        strings_take(&flags, xasprintf("--config=%s", args_text(args, "config")));
    struct buf *out = pairs_at(plan, "worker_flags");
    wire_put_array(out, flags.count);
    for (size_t i = 0; i < flags.count; i++)
        wire_put_str(out, flags.items[i]);
}

static int run(const struct args *args) {
    const char *run_name = args_text(args, "run");
    size_t words = args_word_count(args);
    if (run_name ? words > 1 : words < 1 || words > 2)
        return complain(EXIT_USAGE, "usage: paddock rerun --run RUN [ID], or paddock rerun FILE.zip [ID]");
    struct error err;
    CLEANUP(pairs_free) struct pairs plan = {0};
    double wait_s = 3;
    if (args_real(args, "wait", 0, 1e9, &wait_s, &err) < 0)
        return complain_error(-EINVAL, &err);
    wire_put_float(pairs_at(&plan, "wait_s"), wait_s);
    if (run_name)
        wire_put_str(pairs_at(&plan, "run"), run_name);
    if (run_name || args_text(args, "redis")) {
        wire_put_str(pairs_at(&plan, "url"), args_url(args));
    } else {
        if (runs_plan_policies(&plan, args, &err) < 0)
            return complain_error(-EINVAL, &err);
        plan_worker_flags(&plan, args);
    }
    return runs_become(args, "rerun", 0, &plan);
}

const struct command command_rerun = {
    .name = "rerun",
    .usage = "rerun --run RUN [ID]\n"
             "rerun FILE.zip [ID]",
    .summary = "Run recorded jobs again, and say whether their values are the same",
    .options = {options, private_options},
    .run = run,
};
