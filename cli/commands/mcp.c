/* paddock mcp: checks the operator's flags, loads the files, and becomes the Python MCP server. */
#include "cli/job/batch.h"
#include "cli/local/private.h"
#include "cli/options/ingest.h"
#include "cli/options/policies.h"
#include "cli/pandas.h"
#include "cli/render/output.h"
#include "cli/render/prompt.h"
#include "worker/policies/describe.h"

#include <fcntl.h>
#include <string.h>

enum {
    /* How long --frame files stay in Redis. On a shared one the server renews this. On a private one they
     * never expire, since a laptop may sleep past any renewal. */
    SHARED_HOLD_S = 3600,
    PRIVATE_HOLD_S = INT32_MAX,
};

/* What client/paddock/mcp/plan.py reads. */
struct plan {
    struct pairs fields;
    struct draft_frames frames;
};

static void plan_free(struct plan *plan) {
    pairs_free(&plan->fields);
    draft_frames_free(&plan->frames);
}

/* With no --frame the model may use any of the queue's frames, all through this one window. */
static int read_queue_window(struct pairs *window, const struct args *args, struct error *err) {
    static const char *const bounds[] = {"since", "until"};
    if (args_flag(args, "lag") || args_flag(args, "columns"))
        return fail(err, EINVAL, "--lag and --columns describe a frame, and no --frame is given");
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        size_t count;
        const char *const *values = args_all(args, bounds[i], &count);
        if (count > 1)
            return fail(err, EINVAL, "with no --frame, give --%s once", bounds[i]);
        if (count == 1)
            wire_put_str(pairs_at(window, bounds[i]), values[0]);
    }
    return 0;
}

/* Also puts the frames in `job`, which read_plan checks as a worker would. */
static int read_frames(struct plan *plan, struct pairs *job, const struct args *args, struct error *err) {
    if (!args_flag(args, "frame")) {
        CLEANUP(pairs_free) struct pairs window = {0};
        if (read_queue_window(&window, args, err) < 0)
            return -EINVAL;
        pairs_put(pairs_at(&plan->fields, "queue_window"), &window);
        wire_put_str(pairs_at(&window, "ref"), "any");
        struct buf *frames = pairs_at(job, "frames");
        wire_put_map(frames, 1);
        wire_put_str(frames, "any");
        pairs_put(frames, &window);
        return 0;
    }
    if (draft_frames_read(&plan->frames, args, batch_is_private(args), err) < 0)
        return -EINVAL;
    for (size_t i = 0; i < plan->frames.count; i++)
        if (plan->frames.items[i].path && strcmp(plan->frames.items[i].path, "-") == 0)
            return fail(err, EINVAL, "a frame cannot come from stdin, which carries the protocol");
    draft_frames_put(pairs_at(job, "frames"), &plan->frames);
    return 0;
}

static int read_rules(struct plan *plan, struct pairs *job, const struct args *args, struct error *err) {
    CLEANUP(policy_set_free) struct policy_set set = {0};
    const struct policy *policy = args_policy(args, args_text(args, "policy"), &set, err);
    struct limits limits = {0};
    if (!policy || args_limits(args, &limits, err) < 0)
        return -EINVAL;
    wire_put_str(pairs_at(job, "policy"), policy->name);
    limits_put(pairs_at(job, "limits"), &limits);
    draft_put_checks(pairs_at(job, "check"), args);
    pairs_put(pairs_at(&plan->fields, "fixed"), job);

    struct policy limited = *policy;
    limited.limits = limits_overlay(policy->limits, limits);
    CLEANUP(buf_free) struct buf prompt = {0};
    if (batch_is_private(args))
        prompt_add_for_this_host(&limited, &prompt);
    else
        policy_add_prompt(&limited, NULL, &prompt);
    wire_put_text(pairs_at(&plan->fields, "prompt"), buf_span(&prompt));
    return 0;
}

/* Fails where a worker would answer `invalid` to every job of the model's. */
static int read_plan(struct plan *plan, const struct args *args, struct error *err) {
    CLEANUP(pairs_free) struct pairs job = {0};
    if (read_rules(plan, &job, args, err) < 0 || read_frames(plan, &job, args, err) < 0)
        return -EINVAL;
    wire_put_str(pairs_at(&job, "run"), "trial");
    wire_put_int(pairs_at(&job, "iteration"), 0);
    wire_put_str(pairs_at(&job, "code"), "pass");
    CLEANUP(buf_free) struct buf packed = {0};
    pairs_put(&packed, &job);
    CLEANUP(job_free) struct job trial = {0};
    return job_parse(buf_span(&packed), &trial, err);
}

static int store_shared(struct plan *plan, const struct args *args, struct error *err) {
    wire_put_str(pairs_at(&plan->fields, "url"), args_text(args, "redis"));
    wire_put_int(pairs_at(&plan->fields, "hold_s"), SHARED_HOLD_S);
    return draft_frames_store(&plan->frames, args, args_conn(args), SHARED_HOLD_S, err);
}

static int store_private(struct plan *plan, const struct args *args, struct error *err) {
    struct endpoint *endpoint;
    int result = private_start(args, 0, err);
    if (result == 0)
        result = private_await_redis(&endpoint, err);
    if (result != 0)
        return result;
    struct conn *conn = conn_new(endpoint, args_queue(args));
    result = draft_frames_store(&plan->frames, args, conn, PRIVATE_HOLD_S, err);
    conn_free(conn);
    endpoint_free(endpoint);

    /* The pair lives for as long as this socket is open, so the server takes it over. */
    if (result == 0 && fcntl(private_socket(), F_SETFD, 0) < 0)
        return fail_errno(err, "cannot hand on the private worker");
    wire_put_str(pairs_at(&plan->fields, "url"), private_url());
    wire_put_int(pairs_at(&plan->fields, "services"), private_socket());
    return result;
}

/* Returns only on failure. */
static int become_server(struct plan *plan, const struct args *args, struct error *err) {
    wire_put_str(pairs_at(&plan->fields, "version"), PADDOCK_VERSION);
    wire_put_bool(pairs_at(&plan->fields, "session"), args_flag(args, "session"));
    wire_put_str(pairs_at(&plan->fields, "queue"), args_queue(args));
    draft_frames_put(pairs_at(&plan->fields, "frames"), &plan->frames);
    CLEANUP(buf_free) struct buf packed = {0};
    pairs_put(&packed, &plan->fields);
    return pandas_become("paddock.mcp", buf_span(&packed), err);
}

static int run(const struct args *args) {
    if (args_word_count(args) > 0)
        return complain(EXIT_USAGE, "mcp takes only options; data is given with --frame NAME=FILE");
    struct error err;
    CLEANUP(plan_free) struct plan plan = {0};
    if (read_plan(&plan, args, &err) < 0)
        return complain_error(-EINVAL, &err);
    int result = (batch_is_private(args) ? store_private : store_shared)(&plan, args, &err);
    progress_show("", 0, 0);
    if (result == 0)
        result = become_server(&plan, args, &err);
    if (private_stop() < 0)
        return EXIT_UNAVAILABLE;
    return result == -ECHILD ? EXIT_USAGE : complain_error(result, &err);
}

static const struct option options[] = {
    {"frame", "NAME=FILE_OR_REF", "offer a data file or a stored frame (default: all the queue's frames)",
     .repeats = true},
    {"since", "[NAME=]TIME", "withhold earlier rows from the model", .repeats = true},
    {"until", "[NAME=]TIME", "withhold from the model what was not yet known then", .repeats = true},
    {"lag", "[NAME=]SECONDS", "how long after its stamp a row is known, such as 45d", .repeats = true},
    {"columns", "[NAME=]A,B,...", "offer only these columns", .repeats = true},
    {"policy", "NAME", "the policy of every job (default: research)"},
    {"limit", "K=V", "of every job: memory_mb, cpu_s, wall_s or output_mb", .repeats = true, .setting = true},
    {"check", "NAME", "run this check on every job: lookahead or placebo", .repeats = true},
    {"session", NULL, "keep the variables of run-code between calls"},
    {0},
};

const struct command command_mcp = {
    .name = "mcp",
    .usage = "mcp [--frame NAME=FILE_OR_REF]... [--until TIME] [--policy NAME] [--limit K=V]...",
    .summary = "Serve a model's MCP client over stdio; with no Redis given, on a private worker",
    .options = {options, private_options, ingest_options},
    .run = run,
};
