#include "cli/job/artifacts.h"
#include "cli/job/batch.h"
#include "cli/local/private.h"
#include "cli/options/ingest.h"
#include "cli/render/output.h"
#include "cli/render/printed.h"
#include "cli/render/reply.h"

enum {
    WORTH_SHOWING_MS = 1000,
};

struct running {
    struct draft draft;
    struct printer printer;
    struct live_reader reader;
    struct buf reply;
};

static void running_free(struct running *running) {
    draft_free(&running->draft);
    live_reader_free(&running->reader);
    buf_free(&running->reply);
}

static void keep_reply(void *context, size_t index, struct buf *reply) {
    ((struct running *)context)->reply = buf_take(reply);
}

static int show(struct running *running, struct error *err) {
    struct wire_item reply = wire_read(buf_span(&running->reply));
    live_reader_finish(&running->reader, reply);
    printer_end(&running->printer);
    return reply_show(reply, job_unfence(buf_span(&running->draft.code)), running->draft.filename, err);
}

/* A job that was stopped when it had hardly begun has nothing to show. */
static void show_cancelled(void *context) {
    struct running *running = context;
    struct error ignored;
    struct wire_item reply = wire_read(buf_span(&running->reply));
    if (wire_get_str(reply, "stdout").len > 0 || wire_get_str(reply, "stderr").len > 0 ||
        wire_get(wire_get(reply, "usage"), "run_ms").real >= WORTH_SHOWING_MS)
        show(running, &ignored);
    printer_end(&running->printer);
}

static int present(const struct args *args, struct running *running) {
    struct error err;
    struct wire_item reply = wire_read(buf_span(&running->reply));
    const char *folder = args_text(args, "out");
    bool as_json = args_flag(args, "json");
    int result = as_json ? print_json(reply.raw, &err) : show(running, &err);
    int status = result < 0 ? complain_error(result, &err) : EXIT_DONE;
    if (folder && artifacts_save(wire_get(reply, "artifacts"), folder, &err) < 0)
        status = complain_error(-EIO, &err);
    if (!folder && !as_json)
        artifacts_list(wire_get(reply, "artifacts"));
    bool is_ok = span_is(wire_get_str(reply, "status"), "ok");
    if (is_ok && !as_json && args_flag(args, "checkpoint") && batch_is_private(args))
        complain(EXIT_DONE,
                 "the checkpoint went with the private worker; to keep one, use `paddock local` or --redis");
    else if (is_ok && !as_json && args_flag(args, "checkpoint"))
        complain(EXIT_DONE, "continue from here with --run %s --after %s", running->draft.run,
                 running->draft.id);
    return is_ok ? status : EXIT_NOT_OK;
}

static int run(const struct args *args) {
    struct error err;
    CLEANUP(running_free) struct running running = {0};
    running.reader = printer_reader(&running.printer);
    const char *folder = args_text(args, "out");
    if (draft_read(&running.draft, args, batch_is_private(args), &err) < 0 ||
        (folder && artifacts_prepare(folder, &err) < 0))
        return complain_error(-EINVAL, &err);
    struct batch batch = {args,       &running.draft,        .count = 1,
                          .slots = 1, .receive = keep_reply, .context = &running};
    if (!args_flag(args, "json")) {
        batch.live = &running.reader;
        batch.cut_short = show_cancelled;
    }
    int status = batch_run(&batch);
    return status == EXIT_DONE ? present(args, &running) : status;
}

static const struct option run_options[] = {
    {"out", "DIR", "save the job's artifacts in this folder"},
    BATCH_WAIT_OPTION,
    {0},
};

const struct command command_run = {
    .name = "run",
    .usage = "run FILE [--frame NAME=FILE_OR_REF]... [--param K=V]... [--policy NAME] [--check NAME]...\n"
             "run -c CODE [OPTIONS]",
    .summary = "Run one job and show its reply; with no Redis given, on a private worker",
    .options = {job_options, run_options, private_options, ingest_options},
    .run = run,
};
