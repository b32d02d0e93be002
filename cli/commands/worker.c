/* paddock worker: serves the queue. */
#include "cli/command.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/options/host.h"
#include "cli/options/policies.h"
#include "queue/redis/dial.h"
#include "worker/supervisor/host.h"
#include "worker/supervisor/supervisor.h"

#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct option options[] = {
    {"slots", "N", "jobs to run at once (default: the cores it may use)", .setting = true},
    {"lease", "SECONDS", "how long a silent worker keeps its jobs (default 15)", .setting = true},
    {"grace", "SECONDS", "how long running jobs may go on after SIGTERM (default 30)", .setting = true},
    {"limit", "K=V", "sets memory_mb, cpu_s, wall_s or output_mb in every policy", true, true},
    {"cache-mb", "MB", "the frame cache's cap (default: a quarter of the memory)", .setting = true},
    {"checkpoint-mb", "MB", "the cap on held checkpoints (default: a quarter of the memory)",
     .setting = true},
    {"checkpoints", "N", "the most checkpoints to hold (default 512)", .setting = true},
    {"dead-letter-cap", "N", "how many dead letters the queue holds", .setting = true},
    {"http", "ADDR:PORT", "serve /metrics, /healthz and /readyz there", .setting = true},
    {"log-level", "LEVEL", "debug, info (default), warning or error", .setting = true},
    {"log-format", "FORMAT", "text (default) or json", .setting = true},
    {0},
};

static int configure_log(const struct args *args, struct error *err) {
    const char *format =
        nonempty_or(args_text(args, "log-format"), args_flag(args, "json") ? "json" : "text");
    const char *level = nonempty_or(args_text(args, "log-level"), "info");
    if (strcmp(format, "text") != 0 && strcmp(format, "json") != 0)
        return fail(err, EINVAL, "--log-format is \"%s\", and must be text or json", format);
    for (enum log_level i = LOG_DEBUG; i <= LOG_ERROR; i++)
        if (strcmp(level, log_level_names[i]) == 0) {
            log_configure(i, strcmp(format, "json") == 0);
            return 0;
        }
    return fail(err, EINVAL, "--log-level is \"%s\", and must be debug, info, warning or error", level);
}

static int apply_limits(const struct args *args, struct policy_set *policies, struct error *err) {
    struct limits limits = {0};
    if (args_limits(args, &limits, err) < 0)
        return -EINVAL;
    for (size_t i = 0; i < policies->count; i++)
        policies->items[i]->limits = limits_overlay(policies->items[i]->limits, limits);
    return 0;
}

static int read_options(const struct args *args, struct supervisor_options *ret, struct error *err) {
    int64_t slots = host_cores(), dead_letter_cap = 0, checkpoints = 512;
    double lease_s = 15, grace_s = 30, cache_mb = (double)host_memory_bytes() / 4 / BYTES_PER_MB;
    double checkpoint_mb = cache_mb;
    struct host_choice host;
    if (args_word_count(args) > 0)
        return fail(err, EINVAL, "worker takes no argument, but was given \"%s\"", args_word(args, 0));
    if (args_int(args, "slots", 1, 1024, &slots, err) < 0 ||
        args_real(args, "lease", 0.2, 3600, &lease_s, err) < 0 ||
        args_real(args, "grace", 0, 86400, &grace_s, err) < 0 ||
        args_real(args, "cache-mb", 0.001, 1e9, &cache_mb, err) < 0 ||
        args_real(args, "checkpoint-mb", 0, 1e9, &checkpoint_mb, err) < 0 ||
        args_int(args, "checkpoints", 0, 10000, &checkpoints, err) < 0 ||
        args_int(args, "dead-letter-cap", 1, INT32_MAX, &dead_letter_cap, err) < 0 ||
        args_host(args, &host, err) < 0)
        return -EINVAL;
    *ret = (struct supervisor_options){
        .endpoint = args_endpoint(args),
        .queue = args_queue(args),
        .slots = (int)slots,
        .lease_ms = llround(lease_s * 1000),
        .grace_ms = llround(grace_s * 1000),
        .dead_letter_cap = dead_letter_cap,
        .landlock_abi = host.landlock_abi,
        .huge_pages = host.huge_pages,
        .no_tuning = host.no_tuning,
        .cache_parent = host.cache_parent,
        .config_path = host.config_path,
        .cache_cap = (uint64_t)(cache_mb * BYTES_PER_MB),
        .checkpoint_cap = (int64_t)(checkpoint_mb * BYTES_PER_MB),
        .most_checkpoints = checkpoints,
        .scratch_parent = host.scratch_parent,
    };
    const char *http = args_text(args, "http");
    return http ? http_address_parse(http, &ret->http, err) : 0;
}

static void warn_of_risks(const struct supervisor_options *chosen) {
    double limit_mb = 0, host_mb = (double)host_memory_bytes() / BYTES_PER_MB;
    for (size_t i = 0; i < chosen->policies->count; i++)
        limit_mb = fmax(limit_mb, chosen->policies->items[i]->limits.of[LIMIT_MEMORY_MB]);
    if (chosen->slots * limit_mb > host_mb)
        log_event(
            LOG_WARNING, "worker.overcommitted",
            "%d slots with a memory limit of %.0f MB each may use more than the %.0f MB that this host or "
            "its cgroup has; lower --slots or --limit memory_mb",
            chosen->slots, limit_mb, host_mb);
    if (chosen->landlock_abi == 0)
        log_event(LOG_WARNING, "worker.no_landlock",
                  "Landlock is off: jobs can read and write this user's files");
}

static void fit_process_for_service(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Left alone, glibc raises this as large replies pass, and then keeps their memory. */
    mallopt(M_MMAP_THRESHOLD, 512 << 10);
}

static int run(const struct args *args) {
    struct error err;
    struct supervisor_options chosen;
    CLEANUP(policy_set_free) struct policy_set policies = {0};
    if (configure_log(args, &err) < 0 || read_options(args, &chosen, &err) < 0 ||
        args_policies(args, &policies, &err) < 0 || apply_limits(args, &policies, &err) < 0)
        return complain(EXIT_USAGE, "%s", err.text);
    if (chosen.landlock_abi == 0 && !args_flag(args, "no-landlock"))
        return complain(EXIT_UNAVAILABLE,
                        "this kernel offers no Landlock, so nothing would keep jobs from this "
                        "user's files. Enable it (Linux 5.13 or later), or pass --no-landlock");
    if (dial_refuse_unfit_server(chosen.endpoint, chosen.queue, &err) < 0) {
        log_event(LOG_ERROR, "worker.failed", "%s", err.text);
        return EXIT_UNAVAILABLE;
    }
    chosen.policies = &policies;
    warn_of_risks(&chosen);
    fit_process_for_service();

    int result = supervisor_run(&chosen, &err);
    if (result < 0) {
        log_event(LOG_ERROR, "worker.failed", "%s", err.text);
        _exit(result == -EINVAL ? EXIT_USAGE : EXIT_UNAVAILABLE);
    }
    return EXIT_DONE;
}

const struct command command_worker = {
    .name = "worker",
    .usage = "worker [--slots N] [--lease SECONDS] [--config FILE] [--http ADDR:PORT]",
    .summary = "Serve the queue",
    .options = {options, host_options, policy_options},
    .run = run,
};
