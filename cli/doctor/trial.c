#include "cli/doctor/trial.h"

#include "base/paths.h"
#include "worker/supervisor/job/orders.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct runner {
    struct loop *loop;
    struct pools *pools;
    struct policy_set policies;
    struct targets targets;
    const struct probe *probe; /* that is running, or NULL */
    struct finding *finding;   /* for it */
    char *fatal;
};

static pid_t start_control(const struct probe *probe, const struct targets *targets) {
    CLEANUP(free_pointer) char *program = probe_program(probe, targets, true);
    char *const argv[] = {(char *)path_python(), "-I", "-S", "-c", program, NULL};
    posix_spawn_file_actions_t silence;
    posix_spawn_file_actions_init(&silence);
    posix_spawn_file_actions_addopen(&silence, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&silence, STDOUT_FILENO, STDERR_FILENO);
    pid_t pid = -1;
    int result = posix_spawn(&pid, argv[0], &silence, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&silence);
    return result == 0 ? pid : -1;
}

/* Before children_start, whose reaper would take their exit statuses. */
static void run_controls(const struct targets *targets, struct finding *findings) {
    CLEANUP(free_pointer) pid_t *pids = xcalloc(probe_count, sizeof *pids);
    for (size_t i = 0; i < probe_count; i++)
        pids[i] = start_control(&probes[i], targets);
    for (size_t i = 0; i < probe_count; i++) {
        int status = 0;
        if (pids[i] < 0 || waitpid(pids[i], &status, 0) < 0 || status != 0)
            findings[i] = (struct finding){VERDICT_UNKNOWN, {"it fails in plain Python too"}};
    }
}

static bool has_event(const struct outcome *outcome, const char *rule) {
    struct wire_item event;
    for (struct span rest = buf_span(&outcome->events); wire_next(&rest, &event);)
        if (!rule || span_is(wire_get_str(event, "rule"), rule))
            return true;
    return false;
}

static void on_done(void *context, struct report *report) {
    struct runner *runner = context;
    const struct outcome *outcome = &report->outcome;
    struct finding *finding = runner->finding;
    if (outcome->status == STATUS_OK) {
        *finding = (struct finding){VERDICT_OPEN, {"the job did it"}};
    } else {
        bool as_meant = outcome->status == runner->probe->status && has_event(outcome, runner->probe->rule);
        finding->verdict = as_meant ? VERDICT_ENFORCED : VERDICT_UNKNOWN;
        error_set(&finding->detail, "%s: %.*s", status_names[outcome->status],
                  SPAN_ARGS(wire_get_str(wire_read(buf_span(&outcome->error)), "message")));
    }
    runner->probe = NULL;
}

static void on_changed(void *context, const char *fatal) {
    struct runner *runner = context;
    if (fatal && !runner->fatal)
        runner->fatal = xstrdup(fatal);
}

static int run_in_cell(struct runner *runner, const struct probe *probe, struct finding *finding,
                       struct error *err) {
    const struct policy *policy = policy_set_find(&runner->policies, probe->policy, err);
    if (!policy)
        return -EINVAL;
    CLEANUP(free_pointer) char *program = probe_program(probe, &runner->targets, false);
    struct job job = {.code = span_of(program)};
    struct orders orders = {runner->loop, runner->pools, &job, policy,
                            limits_overlay(policy->limits, probe->limits)};
    runner->probe = probe;
    runner->finding = finding;
    orders_run_job(&orders, NULL, true, on_done, runner);
    while (runner->probe && !runner->fatal)
        loop_turn(runner->loop);
    orders_free(&orders);
    return 0;
}

static int run_all(struct runner *runner, const struct host_choice *host, struct trial *trial,
                   struct error *err) {
    if (targets_make(host->scratch_parent, &runner->targets, err) < 0 ||
        policy_set_load((const char *const *)&runner->targets.folder, 1, &runner->policies, err) < 0)
        return -EINVAL;
    run_controls(&runner->targets, trial->findings);

    struct pools_options options = {
        .policies = &runner->policies,
        .scratch_parent = host->scratch_parent,
        .spares = 1,
        .landlock_abi = host->landlock_abi,
        .changed = on_changed,
        .context = runner,
        .private_paths = {host->cache_parent, host->config_path},
        .secret_files = host->secret_files,
    };
    if (children_start(runner->loop, err) < 0 || pools_new(runner->loop, &options, &runner->pools, err) < 0)
        return -EINVAL;
    while (!pools_are_ready(runner->pools) && !runner->fatal)
        loop_turn(runner->loop);
    for (size_t i = 0; i < probe_count && !runner->fatal; i++)
        if (trial->findings[i].verdict != VERDICT_UNKNOWN &&
            run_in_cell(runner, &probes[i], &trial->findings[i], err) < 0)
            return -EINVAL;
    if (runner->fatal)
        return fail(err, ECHILD, "jobs cannot be run: %s", runner->fatal);
    struct pool *pool = pools_choose(runner->pools, runner->policies.items[0], (struct span){0});
    buf_add_span(&trial->versions, pool_versions(pool));
    return 0;
}

int trial_run(const struct host_choice *host, struct trial *ret, struct error *err) {
    *ret = (struct trial){.findings = xcalloc(probe_count, sizeof *ret->findings)};
    struct runner runner = {.loop = loop_new()};
    int result = run_all(&runner, host, ret, err);
    targets_free(&runner.targets); /* first: pools_free waits for every child, the bystander too */
    pools_free(runner.pools);
    policy_set_free(&runner.policies);
    loop_free(runner.loop);
    free(runner.fatal);
    return result;
}

void trial_free(struct trial *trial) {
    free(trial->findings);
    buf_free(&trial->versions);
}
