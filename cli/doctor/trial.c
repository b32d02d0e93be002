#include "cli/doctor/trial.h"

#include "base/paths.h"
#include "worker/supervisor/job/cell_runner.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct examiner {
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
    struct examiner *examiner = context;
    const struct outcome *outcome = &report->outcome;
    struct finding *finding = examiner->finding;
    if (outcome->status == STATUS_OK) {
        *finding = (struct finding){VERDICT_OPEN, {"the job did it"}};
    } else {
        bool as_meant =
            outcome->status == examiner->probe->status && has_event(outcome, examiner->probe->rule);
        finding->verdict = as_meant ? VERDICT_ENFORCED : VERDICT_UNKNOWN;
        error_set(&finding->detail, "%s: %.*s", status_names[outcome->status],
                  SPAN_ARGS(wire_get_str(wire_read(buf_span(&outcome->error)), "message")));
    }
    examiner->probe = NULL;
}

static void on_changed(void *context, const char *fatal) {
    struct examiner *examiner = context;
    if (fatal && !examiner->fatal)
        examiner->fatal = xstrdup(fatal);
}

static int run_in_cell(struct examiner *examiner, const struct probe *probe, struct finding *finding,
                       struct error *err) {
    const struct policy *policy = policy_set_find(&examiner->policies, probe->policy, err);
    if (!policy)
        return -EINVAL;
    CLEANUP(free_pointer) char *program = probe_program(probe, &examiner->targets, false);
    struct job job = {.code = span_of(program)};
    struct cell_runner cells = {examiner->loop, examiner->pools, &job, policy,
                                limits_overlay(policy->limits, probe->limits)};
    examiner->probe = probe;
    examiner->finding = finding;
    cell_runner_run_job(&cells, NULL, true, on_done, examiner);
    while (examiner->probe && !examiner->fatal)
        loop_turn(examiner->loop);
    cell_runner_free(&cells);
    return 0;
}

static int run_all(struct examiner *examiner, const struct host_choice *host, struct trial *trial,
                   struct error *err) {
    if (targets_make(host->scratch_parent, &examiner->targets, err) < 0 ||
        policy_set_load((const char *const *)&examiner->targets.folder, 1, &examiner->policies, err) < 0)
        return -EINVAL;
    run_controls(&examiner->targets, trial->findings);

    struct pools_options options = {
        .policies = &examiner->policies,
        .scratch_parent = host->scratch_parent,
        .spares = 1,
        .landlock_abi = host->landlock_abi,
        .huge_pages = host->huge_pages,
        .no_tuning = host->no_tuning,
        .changed = on_changed,
        .context = examiner,
        .private_paths = {host->cache_parent, host->config_path},
        .secret_files = host->secret_files,
    };
    if (children_start(examiner->loop, err) < 0 ||
        pools_new(examiner->loop, &options, &examiner->pools, err) < 0)
        return -EINVAL;
    /* The probes wait for the tuning, so that they run in the kind of cell that jobs get. */
    struct pool *pool = pools_choose(examiner->pools, examiner->policies.items[0], (struct span){0});
    while (pool_tuning(pool).len == 0 && !examiner->fatal)
        loop_turn(examiner->loop);
    for (size_t i = 0; i < probe_count && !examiner->fatal; i++)
        if (trial->findings[i].verdict != VERDICT_UNKNOWN &&
            run_in_cell(examiner, &probes[i], &trial->findings[i], err) < 0)
            return -EINVAL;
    if (examiner->fatal)
        return fail(err, ECHILD, "jobs cannot be run: %s", examiner->fatal);
    buf_add_span(&trial->description, pool_description(pool));
    buf_add_span(&trial->tuning, pool_tuning(pool));
    return 0;
}

int trial_run(const struct host_choice *host, struct trial *ret, struct error *err) {
    *ret = (struct trial){.findings = xcalloc(probe_count, sizeof *ret->findings)};
    struct examiner examiner = {.loop = loop_new()};
    int result = run_all(&examiner, host, ret, err);
    targets_free(&examiner.targets); /* first: pools_free waits for every child, the bystander too */
    pools_free(examiner.pools);
    policy_set_free(&examiner.policies);
    loop_free(examiner.loop);
    free(examiner.fatal);
    return result;
}

void trial_free(struct trial *trial) {
    free(trial->findings);
    buf_free(&trial->description);
    buf_free(&trial->tuning);
}
