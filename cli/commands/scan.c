/* paddock scan: the first layer alone. Parsing can exhaust memory, so a limited child does it. */
#include "base/io.h"
#include "base/paths.h"
#include "cli/job/code_file.h"
#include "cli/options/policies.h"
#include "cli/render/findings.h"
#include "cli/render/output.h"
#include "schemas/job.h"

#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void put_request(struct buf *out, const struct args *args, const struct policy *policy,
                        struct span code) {
    wire_put_map(out, 3);
    wire_put_str(out, "policy");
    wire_put_str(out, policy->json);
    wire_put_str(out, "code");
    wire_put_text(out, code);
    size_t count = 0;
    const char *const *frames = args_all(args, "frame", &count);
    wire_put_str(out, "frames");
    wire_put_array(out, count);
    for (size_t i = 0; i < count; i++)
        wire_put_text(out, span_at(frames[i], strcspn(frames[i], "=")));
}

static int run_scanner(int input, int output, struct error *err) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t pid;
    int code =
        posix_spawn(&pid, path_zygote(), &actions, NULL, (char *[]){"paddock-zygote", "scan", NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0)
        return fail(err, code, "cannot start %s: %s", path_zygote(), strerror(code));
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(status))
        return fail(err, EIO, "the scan ended early: %s", strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == 0 ? 0 : fail(err, EIO, "the scan could not run");
}

/* Files in memory rather than pipes, so that neither side can wait on the other. */
static int ask_scanner(struct span request, struct buf *answer, struct error *err) {
    CLEANUP(close_fd) int input = memfd_create("scan-input", MFD_CLOEXEC);
    CLEANUP(close_fd) int output = memfd_create("scan-output", MFD_CLOEXEC);
    if (input < 0 || output < 0 || write_all(input, request) < 0 || lseek(input, 0, SEEK_SET) < 0)
        return fail_errno(err, "cannot hand the code to the scan");
    int r = run_scanner(input, output, err);
    if (r < 0)
        return r;
    if (lseek(output, 0, SEEK_SET) < 0 || read_all(output, JOB_MAX_BYTES, answer) < 0)
        return fail_errno(err, "cannot read the scan's answer");
    return 0;
}

static void print_answer(struct wire_item answer, struct span code, const char *path) {
    struct wire_item events = wire_get(answer, "events");
    struct wire_item error = wire_get(answer, "error");
    struct span policy = wire_get_str(answer, "policy");
    print_findings(code, path, events);
    if (error.type == WIRE_MAP) {
        print_error_line(code, path, error);
        puts("The code does not compile.");
    } else if (events.count == 0) {
        printf("No findings under the %.*s policy.\n", SPAN_ARGS(policy));
    } else {
        printf("%" PRIu32 " finding%s under the %.*s policy.\n", events.count, events.count == 1 ? "" : "s",
               SPAN_ARGS(policy));
    }
    int64_t suspect = wire_get(answer, "suspect_line").integer;
    if (suspect > 0)
        printf("Line %" PRId64 " may use later rows: `paddock run --check lookahead` tells.\n", suspect);
}

static int run(const struct args *args) {
    if (args_word_count(args) != 1)
        return complain(EXIT_USAGE, "scan takes one file, or - for stdin");
    const char *path = args_word(args, 0);
    struct error err;
    CLEANUP(policy_set_free) struct policy_set set = {0};
    CLEANUP(buf_free) struct buf text = {0};
    const struct policy *policy = args_policy(args, args_text(args, "policy"), &set, &err);
    if (!policy || code_file_read(path, &text, &err) < 0)
        return complain(EXIT_USAGE, "%s", err.text);

    struct span code = job_unfence(buf_span(&text));
    CLEANUP(buf_free) struct buf request = {0};
    CLEANUP(buf_free) struct buf packed = {0};
    put_request(&request, args, policy, code);
    if (ask_scanner(buf_span(&request), &packed, &err) < 0)
        return complain(EXIT_UNAVAILABLE, "%s", err.text);
    struct wire_item answer = wire_read(buf_span(&packed));
    int r = 0;
    if (args_flag(args, "json"))
        r = print_json(answer.raw, &err);
    else
        print_answer(answer, code, code_file_name(path));
    if (r < 0 && r != -EPIPE)
        return complain_error(r, &err);
    return span_is(wire_get_str(answer, "status"), "ok") ? EXIT_DONE : EXIT_NOT_OK;
}

static const struct option options[] = {
    {"policy", "P", "the policy to scan by (default: research)"},
    {"frame", "NAME", "a variable that the job will find bound", .repeats = true},
    {0},
};

const struct command command_scan = {
    .name = "scan",
    .usage = "scan FILE [--policy P]",
    .summary = "List what a policy forbids in a file, without running it",
    .options = {options, policy_options},
    .run = run,
};
