#include "queue/cancel.h"
#include "cli/command.h"
#include "cli/render/output.h"

#include <inttypes.h>
#include <stdio.h>

static const struct option options[] = {
    {"run", "RUN", "the run whose job, or jobs, to cancel"},
    {0},
};

static int print_as_json(const char *run, const char *id, const struct cancel_report *report,
                         struct error *err) {
    CLEANUP(buf_free) struct buf packed = {0};
    wire_put_map(&packed, 5);
    wire_put_str(&packed, "run");
    wire_put_str(&packed, run);
    wire_put_str(&packed, "id");
    wire_put_str(&packed, id);
    wire_put_str(&packed, "cancelled");
    wire_put_int(&packed, report->cancelled);
    wire_put_str(&packed, "unread");
    wire_put_int(&packed, report->unread);
    wire_put_str(&packed, "ended");
    wire_put_bool(&packed, report->ended);
    return print_json(buf_span(&packed), err);
}

static int print_for_person(const char *run, const char *id, const struct cancel_report *report,
                            struct error *err) {
    if (report->ended)
        printf("Job %s had already ended.\n", id);
    else if (id && report->cancelled)
        printf("Cancelled job %s.\n", id);
    else if (!id)
        printf("Cancelled %" PRId64 " job%s of run %s.\n", report->cancelled,
               report->cancelled == 1 ? "" : "s", run);
    if (report->unread)
        printf("No worker has read the queue's last %" PRId64 " message%s yet. %s cancelled when one does.\n",
               report->unread, report->unread == 1 ? "" : "s",
               id ? "If the job is there, it is" : "Any jobs of this run there are");
    return output_flush(err);
}

static int run_cancel(const struct args *args) {
    const char *run = args_text(args, "run"), *id = args_word(args, 0);
    if (!run || args_word_count(args) > 1)
        return complain(EXIT_USAGE, "usage: paddock cancel --run RUN [ID]");
    struct error err;
    struct cancel_report report;
    int result = cancel_jobs(args_conn(args), run, id, &report, &err);
    if (result < 0)
        return complain_error(result, &err);
    if (id && !report.cancelled && !report.ended && !report.unread)
        return complain(EXIT_USAGE, "run %s has no job %s", run, id);
    result = (args_flag(args, "json") ? print_as_json : print_for_person)(run, id, &report, &err);
    return result < 0 ? complain_error(result, &err) : EXIT_DONE;
}

const struct command command_cancel = {
    .name = "cancel",
    .usage = "cancel --run RUN [ID]",
    .summary = "End a waiting or running job, or all that a run has sent so far",
    .options = {options},
    .run = run_cancel,
};
