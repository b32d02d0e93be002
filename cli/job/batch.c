#include "cli/job/batch.h"

#include "base/clock.h"
#include "cli/job/identity.h"
#include "cli/local/private.h"
#include "cli/render/output.h"
#include "queue/cancel.h"
#include "queue/producer.h"
#include "queue/waiter.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* Enough jobs to keep many workers busy, and few enough to cancel in a moment. */
    MOST_UNANSWERED = 256,
    /* A reply ends a turn at once. This only bounds how late Ctrl-C is noticed. */
    TURN_MS = 250,
    RETRY_US = 100000,
    /* How long a --frame file stays in Redis with no job that uses it. A long sweep always has such a job. */
    HOLD_FILES_S = 3600,
};

struct sender {
    const struct batch *batch;
    struct conn *conn;
    bool is_private;
    int64_t patience_ms;
    struct waiter *waiter;
    size_t added;         /* jobs given to the waiter so far */
    char *next_id;        /* the next job's, which is kept if adding that job fails */
    json_t *point_counts; /* for identity_point_id */
    size_t unused_number; /* the lowest that no earlier point has resumed; see list_ids */
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t stopped_by;

static void note_signal(int number) {
    stopped_by = number;
}

/* A second signal ends the process at once. A signal that is ignored, as under nohup, stays ignored. */
static void note_stop_signals(struct sigaction *before) {
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        if (sigaction(stop_signals[i], NULL, &before[i]) == 0 && before[i].sa_handler != SIG_IGN)
            sigaction(stop_signals[i], &action, NULL);
}

static void restore_stop_signals(const struct sigaction *before) {
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaction(stop_signals[i], &before[i], NULL);
}

bool batch_is_private(const struct args *args) {
    return !args_text(args, "redis");
}

static char *make_id(struct sender *sender) {
    const struct draft *draft = sender->batch->draft;
    if (!sender->batch->is_sweep)
        return xstrdup(draft->id);
    CLEANUP(buf_free) struct buf params = {0};
    pairs_put(&params, &draft->params);
    return identity_point_id(draft->id, buf_span(&params), sender->point_counts);
}

/* The ids under which the next job may have been sent before, with its own first. Version 0.1.0 numbered a
 * sweep's points: the Python client from 0, and the command line from 1. */
static void list_ids(const struct sender *sender, struct strings *ids) {
    strings_add(ids, sender->next_id);
    for (size_t number = sender->added; sender->batch->is_sweep && number <= sender->added + 1; number++)
        if (number >= sender->unused_number)
            strings_take(ids, xasprintf("%s-%zu", sender->batch->draft->id, number));
}

/* Where Redis has this job already, the job takes the id that it has there, and is not sent. A sweep's point
 * that was cancelled is sent again, under another id, since its own has a reply. */
static int resume(struct sender *sender, struct awaited *job, struct error *err) {
    CLEANUP(strings_free) struct strings ids = {0};
    list_ids(sender, &ids);
    size_t place;
    int earlier =
        waiter_find_earlier(sender->waiter, strings_view(&ids), ids.count, job->digests, &place, err);
    if (earlier <= EARLIER_NONE)
        return earlier;
    if (earlier == EARLIER_CANCELLED && sender->batch->is_sweep) {
        if (place > 0)
            return 0;
        identity_advance_point_id(sender->next_id);
        int result = draft_pack(sender->batch->draft, sender->next_id, &job->message, err);
        return result < 0 ? result : resume(sender, job, err);
    }
    job->is_sent = true;
    if (earlier != EARLIER_PENDING && !sender->batch->is_sweep)
        complain(EXIT_DONE, "job %s has run before; this is the reply that it had then", sender->next_id);
    if (place == 0)
        return 0;
    sender->unused_number = sender->added + (place == ids.count - 1 ? 2 : 1);
    free(sender->next_id);
    sender->next_id = xstrdup(ids.items[place]);
    return draft_pack(sender->batch->draft, sender->next_id, &job->message, err);
}

static int add_next(struct sender *sender, struct error *err) {
    const struct batch *batch = sender->batch;
    if (!sender->next_id) {
        if (batch->prepare)
            batch->prepare(batch->context, sender->added);
        sender->next_id = make_id(sender);
    }
    struct awaited job = {sender->added};
    int result = draft_pack(batch->draft, sender->next_id, &job.message, err);
    if (result == 0 && args_flag(batch->args, "id")) {
        job.digests = identity_digests(buf_span(&job.message));
        result = resume(sender, &job, err);
    }
    if (result < 0) {
        buf_free(&job.message);
        free(job.digests);
        return result;
    }
    job.id = sender->next_id;
    sender->next_id = NULL;
    sender->added++;
    waiter_add(sender->waiter, job);
    return 0;
}

static int take_turn(struct sender *sender, struct error *err) {
    int result = 0;
    while (result == 0 && sender->added < sender->batch->count &&
           waiter_count(sender->waiter) < MOST_UNANSWERED)
        result = add_next(sender, err);
    if (result == 0)
        result = waiter_turn(sender->waiter, TURN_MS, err);
    /* New text ends a turn as a reply does. A job that had ended before it was first looked at has all its
     * text in its reply, and its stream may hold attempts that are of no interest now. */
    struct live_reader *live = sender->batch->live;
    if (result == 0 && live && (waiter_count(sender->waiter) > 0 || live->attempt > 0))
        live_reader_read(live, sender->conn, sender->batch->draft->run, sender->batch->draft->id);
    return result;
}

/* True once `trouble` has lasted for as long as --wait allows. `since_ms` is 0 while there is none. */
static bool lasts_too_long(const struct sender *sender, bool trouble, int64_t *since_ms) {
    if (!trouble)
        *since_ms = 0;
    else if (*since_ms == 0)
        *since_ms = now_ms();
    return trouble && now_ms() - *since_ms >= sender->patience_ms;
}

static int fail_for_no_worker(const struct args *args, struct error *err) {
    return fail(err, ENOTCONN, "no worker serves queue %s at %s; start one with `paddock worker`",
                args_queue(args), endpoint_describe(args_endpoint(args)));
}

static bool is_finished(const struct sender *sender) {
    return sender->added == sender->batch->count && waiter_count(sender->waiter) == 0;
}

/* A private Redis does not come back, and it ends with its worker, so nothing is waited out there. */
static int wait_for_all(struct sender *sender, struct error *err) {
    int64_t no_redis_since_ms = 0, no_worker_since_ms = 0;
    while (!is_finished(sender) && !stopped_by) {
        int result = take_turn(sender, err);
        bool no_redis = !sender->is_private && result == -ENOTCONN;
        if (lasts_too_long(sender, no_redis, &no_redis_since_ms) || (result < 0 && !no_redis))
            return result;
        bool no_worker = !sender->is_private && !no_redis && !waiter_saw_worker(sender->waiter);
        if (lasts_too_long(sender, no_worker, &no_worker_since_ms) && !is_finished(sender))
            return fail_for_no_worker(sender->batch->args, err);
        if (no_redis)
            usleep(RETRY_US);
    }
    return 0;
}

/* The newest go first, or they would start in the slots that the older ones give up. */
static bool cancel_unanswered(struct sender *sender) {
    struct error err;
    struct cancel_report report;
    for (size_t place = waiter_count(sender->waiter); place-- > 0;) {
        const char *id = waiter_id(sender->waiter, place);
        if (cancel_jobs(sender->conn, sender->batch->draft->run, id, &report, &err) < 0) {
            if (!sender->is_private)
                complain_error(-ENOTCONN, &err);
            return false;
        }
    }
    return true;
}

static void take_cancelled_reply(struct sender *sender) {
    const struct batch *batch = sender->batch;
    CLEANUP(buf_free) struct buf reply = {0};
    struct error err;
    if (waiter_count(sender->waiter) > 0 &&
        producer_get_result(sender->conn, batch->draft->run, batch->draft->id, &reply, &err) > 0 &&
        producer_complete_reply(sender->conn, &reply, &err) == 0)
        batch->receive(batch->context, 0, &reply);
}

/* A signal is put off until the jobs are cancelled and the answers so far are shown. */
static int wait_until_stopped(struct sender *sender, struct error *err) {
    const struct batch *batch = sender->batch;
    struct sigaction before[COUNT_OF(stop_signals)] = {0};
    note_stop_signals(before);
    int result = wait_for_all(sender, err);
    progress_show("", 0, 0);
    if (stopped_by && (!sender->is_private || batch->live) && cancel_unanswered(sender) && batch->live)
        take_cancelled_reply(sender);
    restore_stop_signals(before);
    if ((stopped_by || result < 0) && batch->cut_short)
        batch->cut_short(batch->context);
    if (stopped_by)
        raise(stopped_by);
    if (result < 0 && !sender->is_private && waiter_count(sender->waiter) > 0)
        error_set(err, "%s. Unanswered jobs stay queued: `paddock cancel --run %s` withdraws them", err->text,
                  batch->draft->run);
    return result == -ENOENT ? -EREMOTE : result; /* a job that has gone is no mistake of the user's */
}

static int wait_for_worker(const struct sender *sender, struct error *err) {
    for (int64_t since_ms = 0;; usleep(RETRY_US)) {
        int served = producer_has_worker(sender->conn, err);
        if (served != 0)
            return served < 0 ? served : 0;
        if (lasts_too_long(sender, true, &since_ms))
            return fail_for_no_worker(sender->batch->args, err);
    }
}

static int ask_for_live(struct sender *sender, struct error *err) {
    int offered = live_is_offered(sender->conn, err);
    if (offered > 0)
        wire_put_bool(pairs_at(&sender->batch->draft->fields, "live"), true);
    return offered < 0 ? offered : 0;
}

static int send_all(struct sender *sender, struct error *err) {
    const struct batch *batch = sender->batch;
    struct draft *draft = batch->draft;
    int result = sender->is_private ? 0 : wait_for_worker(sender, err);
    if (result == 0)
        result = draft_store(draft, batch->args, sender->conn, HOLD_FILES_S, err);
    if (result == 0 && batch->live)
        result = ask_for_live(sender, err);
    if (result < 0)
        return result;
    sender->waiter = waiter_new(sender->conn, draft->run, draft->iteration, batch->receive, batch->context);
    sender->point_counts = json_object();
    result = wait_until_stopped(sender, err);
    waiter_free(&sender->waiter);
    json_decref(sender->point_counts);
    free_pointer(&sender->next_id);
    return result;
}

static int send_all_to_private(struct sender *sender, struct error *err) {
    struct endpoint *endpoint;
    int result = private_start(sender->batch->args, sender->batch->slots, err);
    if (result == 0)
        result = private_await_redis(&endpoint, err);
    if (result != 0)
        return result;
    sender->conn = conn_new(endpoint, args_queue(sender->batch->args));
    result = send_all(sender, err);
    conn_free(sender->conn);
    endpoint_free(endpoint);
    return result;
}

int batch_run(const struct batch *batch) {
    struct error err;
    double patience_s = 3;
    if (args_real(batch->args, "wait", 0, 1e9, &patience_s, &err) < 0)
        return complain_error(-EINVAL, &err);
    struct sender sender = {batch, args_conn(batch->args), batch_is_private(batch->args),
                            (int64_t)(patience_s * 1000)};
    int result = sender.is_private ? send_all_to_private(&sender, &err) : send_all(&sender, &err);
    progress_show("", 0, 0);
    bool private_failed = private_stop() < 0;
    if (result >= 0)
        return EXIT_DONE;
    return private_failed ? EXIT_UNAVAILABLE : result == -ECHILD ? EXIT_USAGE : complain_error(result, &err);
}
