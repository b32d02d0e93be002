#include "cli/job/draft.h"
#include "cli/job/identity.h"
#include "cli/options/ingest.h"
#include "cli/render/output.h"
#include "queue/producer.h"
#include "queue/waiter.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* How long a --frame file stays in Redis while no worker has read the job that uses it. */
    HOLD_FILES_S = 86400,
};

static int print_receipt(const struct args *args, const struct draft *draft, struct error *err) {
    if (!args_flag(args, "json")) {
        puts(draft->id);
        return 0;
    }
    CLEANUP(pairs_free) struct pairs receipt = {0};
    CLEANUP(buf_free) struct buf packed = {0};
    CLEANUP(free_pointer)
    char *key = xasprintf("paddock:{%s}:reply:%s:%" PRId64, args_queue(args), draft->run, draft->iteration);
    wire_put_str(pairs_at(&receipt, "id"), draft->id);
    wire_put_str(pairs_at(&receipt, "run"), draft->run);
    wire_put_int(pairs_at(&receipt, "iteration"), draft->iteration);
    wire_put_str(pairs_at(&receipt, "reply_key"), key);
    pairs_put(&packed, &receipt);
    return print_json(buf_span(&packed), err);
}

/* A worker would take the same job, as the Python client spells it, for a different one with the same id. */
static int send_unless_known(const struct args *args, const struct draft *draft, struct span message,
                             struct error *err) {
    int earlier = EARLIER_NONE;
    if (args_flag(args, "id")) {
        CLEANUP(waiter_free)
        struct waiter *waiter = waiter_new(args_conn(args), draft->run, draft->iteration, NULL, NULL);
        CLEANUP(free_pointer) char *digests = identity_digests(message);
        earlier = waiter_find_earlier(waiter, (const char *[]){draft->id}, 1, digests, &(size_t){0}, err);
    }
    if (earlier == EARLIER_NONE)
        return producer_submit(args_conn(args), message, err);
    if (earlier > 0)
        complain(EXIT_DONE, "job %s was sent before, and will not run a second time", draft->id);
    return earlier < 0 ? earlier : 0;
}

static int submit(const struct args *args, struct error *err) {
    CLEANUP(draft_free) struct draft draft = {0};
    CLEANUP(buf_free) struct buf message = {0};
    if (draft_read(&draft, args, false, err) < 0)
        return -EINVAL;
    /* Asked first, so that a Redis that is away is found before a long file is read. */
    int served = producer_has_worker(args_conn(args), err);
    int result = served < 0 ? served : draft_store(&draft, args, args_conn(args), HOLD_FILES_S, err);
    if (result == 0)
        result = draft_pack(&draft, draft.id, &message, err);
    if (result == 0)
        result = send_unless_known(args, &draft, buf_span(&message), err);
    if (result < 0)
        return result;
    if (!served)
        complain(EXIT_DONE, "no worker serves queue %s at the moment; the job will wait for one",
                 args_queue(args));
    return print_receipt(args, &draft, err);
}

static int run(const struct args *args) {
    if (!args_text(args, "run"))
        return complain(EXIT_USAGE, "submit needs --run, which with --iteration says where the reply goes");
    struct error err;
    int result = submit(args, &err);
    return result == -ECHILD ? EXIT_USAGE : result < 0 ? complain_error(result, &err) : EXIT_DONE;
}

const struct command command_submit = {
    .name = "submit",
    .usage = "submit FILE --run RUN --iteration N [--frame NAME=FILE_OR_REF]... [--param K=V]...",
    .summary = "Enqueue one job and print its id",
    .options = {job_options, ingest_options},
    .run = run,
};
