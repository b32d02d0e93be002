#include "cli/job/artifacts.h"
#include "cli/job/batch.h"
#include "cli/local/private.h"
#include "cli/options/ingest.h"
#include "cli/render/output.h"
#include "cli/render/reply.h"

static void keep_reply(void *context, size_t index, struct buf *reply) {
    *(struct buf *)context = buf_take(reply);
}

static int present(const struct args *args, const struct draft *draft, struct wire_item reply) {
    struct error err;
    const char *folder = args_text(args, "out");
    bool as_json = args_flag(args, "json");
    int result = as_json ? print_json(reply.raw, &err)
                         : reply_show(reply, job_unfence(buf_span(&draft->code)), draft->filename, &err);
    int status = result < 0 ? complain_error(result, &err) : EXIT_DONE;
    if (folder && artifacts_save(wire_get(reply, "artifacts"), folder, &err) < 0)
        status = complain_error(-EIO, &err);
    if (!folder && !as_json)
        artifacts_list(wire_get(reply, "artifacts"));
    return span_is(wire_get_str(reply, "status"), "ok") ? status : EXIT_NOT_OK;
}

static int run(const struct args *args) {
    struct error err;
    CLEANUP(draft_free) struct draft draft = {0};
    const char *folder = args_text(args, "out");
    if (draft_read(&draft, args, batch_is_private(args), &err) < 0 ||
        (folder && artifacts_prepare(folder, &err) < 0))
        return complain_error(-EINVAL, &err);
    CLEANUP(buf_free) struct buf reply = {0};
    int status = batch_run(
        &(struct batch){args, &draft, .count = 1, .slots = 1, .receive = keep_reply, .context = &reply});
    return status == EXIT_DONE ? present(args, &draft, wire_read(buf_span(&reply))) : status;
}

static const struct option run_options[] = {
    {"out", "DIR", "save the job's artifacts in this folder"},
    BATCH_WAIT_OPTION,
    {0},
};

const struct command command_run = {
    .name = "run",
    .usage = "run FILE [--frame NAME=FILE_OR_REF]... [--param K=V]... [--policy NAME] [--check lookahead]\n"
             "run -c CODE [OPTIONS]",
    .summary = "Run one job and show its reply; with no Redis given, on a private worker",
    .options = {job_options, run_options, private_options, ingest_options},
    .run = run,
};
