#include "cli/job/batch.h"

#include "base/clock.h"
#include "base/hash.h"
#include "cli/local/private.h"
#include "cli/render/output.h"
#include "queue/cancel.h"
#include "queue/producer.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* Enough to keep a fleet busy, and few enough to cancel in a moment. */
    MOST_OUT = 256,
    /* Replies wake us at once. This only bounds how late Ctrl-C is noticed. */
    TURN_MS = 250,
    CHECK_EVERY_MS = 1000,
    RETRY_US = 100000,
    HOLD_FILES_S = 3600,
};

struct flight {
    const struct batch *batch;
    struct conn *conn;
    bool is_private;
    int64_t patience_ms;
    size_t sent, answered;
    size_t oldest; /* the first job that has no reply */
    bool *done;
    struct hash *earlier; /* per job, where --id is given: its result from before we sent it */
    int64_t served_ms;    /* when a worker was last known to be there */
    int64_t checked_ms;
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t stopped_by;

static void note_signal(int number) {
    stopped_by = number;
}

/* A second signal finds the default action. One that came ignored, as under nohup, stays so. */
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

char *batch_numbered_id(const struct draft *draft, size_t index) {
    return xasprintf("%s-%zu", draft->id, index + 1);
}

static char *id_of(const struct batch *batch, size_t index) {
    return batch->numbered ? batch_numbered_id(batch->draft, index) : xstrdup(batch->draft->id);
}

/* The job that has this id and still waits for its reply, or SIZE_MAX. */
static size_t index_of(const struct flight *flight, struct span id) {
    CLEANUP(free_pointer) char *text = span_dup(id);
    const char *dash = strrchr(text, '-');
    size_t index = flight->batch->numbered && dash ? strtoull(dash + 1, NULL, 10) - 1 : 0;
    if (index >= flight->sent || flight->done[index])
        return SIZE_MAX;
    CLEANUP(free_pointer) char *expected = id_of(flight->batch, index);
    return span_is(id, expected) ? index : SIZE_MAX;
}

/* An earlier job's reply may still lie on the key under our id. Whether it answers ours is for the worker to
 * say: it refuses a different job with a new reply, and is silent about the same one. */
static bool is_wanted(void *context, struct span id, struct span reply) {
    const struct flight *flight = context;
    size_t index = index_of(flight, id);
    return index != SIZE_MAX &&
           !(flight->earlier && strcmp(flight->earlier[index].text, hash_of(reply).text) == 0);
}

static int send_next(struct flight *flight, struct error *err) {
    const struct batch *batch = flight->batch;
    CLEANUP(free_pointer) char *id = id_of(batch, flight->sent);
    CLEANUP(buf_free) struct buf bytes = {0};
    int result = flight->earlier ? producer_get_result(flight->conn, batch->draft->run, id, &bytes, err) : 0;
    if (result > 0)
        flight->earlier[flight->sent] = hash_of(buf_span(&bytes));
    if (batch->prepare)
        batch->prepare(batch->context, flight->sent);
    if (result >= 0)
        result = draft_pack(batch->draft, id, &bytes, err);
    if (result == 0)
        result = producer_submit(flight->conn, buf_span(&bytes), err);
    flight->sent += result == 0;
    return result;
}

static int deliver(struct flight *flight, struct buf *reply, struct error *err) {
    int result = producer_complete_reply(flight->conn, reply, err);
    if (result < 0)
        return result;
    size_t index = index_of(flight, wire_get_str(wire_read(buf_span(reply)), "id"));
    if (index == SIZE_MAX)
        return fail(err, EREMOTE, "a job's result holds the reply of another job");
    flight->done[index] = true;
    flight->answered++;
    while (flight->oldest < flight->sent && flight->done[flight->oldest])
        flight->oldest++;
    flight->batch->receive(flight->batch->context, index, reply);
    return 0;
}

static bool shares_key(const struct flight *flight) {
    return !flight->is_private && args_text(flight->batch->args, "run");
}

/* 1 where one of our replies came within that time, and was delivered. */
static int take_reply(struct flight *flight, int wait_ms, struct error *err) {
    const struct batch *batch = flight->batch;
    CLEANUP(buf_free) struct buf reply = {0};
    struct mailbox mailbox = {batch->draft->run, batch->draft->iteration, shares_key(flight), is_wanted,
                              flight};
    int result = producer_take_reply(flight->conn, &mailbox, wait_ms, &reply, err);
    if (result <= 0)
        return result;
    flight->served_ms = flight->checked_ms = now_ms();
    result = deliver(flight, &reply, err);
    return result < 0 ? result : 1;
}

/* A reply never shows on the key where another reader popped it, where our connection broke as it came, or
 * where the same job had run before. Its result has it all the same. */
static int recover_results(struct flight *flight, struct error *err) {
    CLEANUP(buf_free) struct buf reply = {0};
    int unread = producer_has_unread(flight->conn, err);
    if (unread != 0)
        return unread < 0 ? unread : 0;
    while (flight->oldest < flight->sent) {
        CLEANUP(free_pointer) char *id = id_of(flight->batch, flight->oldest);
        int result = producer_get_result(flight->conn, flight->batch->draft->run, id, &reply, err);
        if (result <= 0)
            return result;
        /* One may have come since we last looked, and it may refuse our job for having another's id. */
        result = shares_key(flight) ? take_reply(flight, 0, err) : 0;
        if (result != 0)
            return result < 0 ? result : 0;
        if (!flight->batch->numbered && !is_wanted(flight, span_of(id), buf_span(&reply)))
            complain(EXIT_DONE, "job %s has run before; this is the reply that it had then", id);
        result = deliver(flight, &reply, err);
        if (result < 0)
            return result;
    }
    return 0;
}

/* 1 where a worker is there, and 0 where one may yet come. */
static int look_for_worker(struct flight *flight, struct error *err) {
    int served = flight->is_private ? 1 : producer_has_worker(flight->conn, err);
    if (served > 0)
        flight->served_ms = now_ms();
    if (served != 0 || now_ms() - flight->served_ms < flight->patience_ms)
        return served;
    const struct args *args = flight->batch->args;
    return fail(err, ENOTCONN, "no worker serves queue %s at %s; start one with `paddock worker`",
                args_queue(args), endpoint_describe(args_endpoint(args)));
}

static int take_turn(struct flight *flight, struct error *err) {
    const struct batch *batch = flight->batch;
    int result = 0;
    while (result == 0 && flight->sent < batch->count && flight->sent - flight->answered < MOST_OUT)
        result = send_next(flight, err);
    if (result < 0)
        return result;

    result = take_reply(flight, TURN_MS, err);
    if (result != 0 || now_ms() - flight->checked_ms < CHECK_EVERY_MS)
        return result < 0 ? result : 0;
    flight->checked_ms = now_ms();
    result = recover_results(flight, err);
    return result < 0 || flight->answered == batch->count ? result : look_for_worker(flight, err);
}

static int fly(struct flight *flight, struct error *err) {
    flight->served_ms = flight->checked_ms = now_ms();
    while (flight->answered < flight->batch->count && !stopped_by) {
        int result = take_turn(flight, err);
        /* Every job has an id, so whatever a broken connection left in doubt is safe to do again. */
        if (result == -ENOTCONN && !flight->is_private && now_ms() - flight->served_ms < flight->patience_ms)
            usleep(RETRY_US);
        else if (result < 0)
            return result;
    }
    return 0;
}

static void cancel_the_rest(struct flight *flight) {
    struct error err;
    struct cancel_report report;
    for (size_t index = flight->sent; index-- > flight->oldest;) {
        CLEANUP(free_pointer) char *id = id_of(flight->batch, index);
        if (!flight->done[index] &&
            cancel_jobs(flight->conn, flight->batch->draft->run, id, &report, &err) < 0) {
            complain_error(-ENOTCONN, &err);
            return;
        }
    }
}

/* A signal is put off until the jobs are withdrawn and the answers so far are shown. */
static int fly_until_stopped(struct flight *flight, struct error *err) {
    struct sigaction before[COUNT_OF(stop_signals)] = {0};
    note_stop_signals(before);
    int result = fly(flight, err);
    progress_show("", 0, 0);
    if (stopped_by && !flight->is_private)
        cancel_the_rest(flight);
    restore_stop_signals(before);
    if ((stopped_by || result < 0) && flight->batch->cut_short)
        flight->batch->cut_short(flight->batch->context);
    if (stopped_by)
        raise(stopped_by);
    if (result < 0 && !flight->is_private && flight->sent > flight->answered)
        error_set(err, "%s. Unanswered jobs stay queued: `paddock cancel --run %s` withdraws them", err->text,
                  flight->batch->draft->run);
    return result;
}

static int launch(struct flight *flight, struct error *err) {
    const struct batch *batch = flight->batch;
    int result;
    flight->served_ms = now_ms();
    while ((result = look_for_worker(flight, err)) == 0)
        usleep(RETRY_US);
    /* The jobs of a long sweep are sent bit by bit, and each one that is out holds the frames for the next.
     */
    if (result > 0)
        result = draft_frames_store(&batch->draft->frames, batch->args, flight->conn, HOLD_FILES_S, err);
    if (result < 0)
        return result;
    return fly_until_stopped(flight, err);
}

static int launch_private(struct flight *flight, struct error *err) {
    struct endpoint *endpoint;
    int result = private_start(flight->batch->args, flight->batch->slots, err);
    if (result == 0)
        result = private_await_redis(&endpoint, err);
    if (result != 0)
        return result;
    flight->conn = conn_new(endpoint, args_queue(flight->batch->args));
    result = launch(flight, err);
    conn_free(flight->conn);
    endpoint_free(endpoint);
    return result;
}

int batch_run(const struct batch *batch) {
    struct error err;
    double patience_s = 3;
    if (args_real(batch->args, "wait", 0, 1e9, &patience_s, &err) < 0)
        return complain_error(-EINVAL, &err);
    CLEANUP(free_pointer) bool *done = xcalloc(batch->count, sizeof *done);
    CLEANUP(free_pointer)
    struct hash *earlier = args_text(batch->args, "id") ? xcalloc(batch->count, sizeof *earlier) : NULL;
    struct flight flight = {
        batch,        args_conn(batch->args), batch_is_private(batch->args), (int64_t)(patience_s * 1000),
        .done = done, .earlier = earlier};
    int result = flight.is_private ? launch_private(&flight, &err) : launch(&flight, &err);
    progress_show("", 0, 0);
    bool private_failed = private_stop() < 0;
    if (result >= 0)
        return EXIT_DONE;
    return private_failed ? EXIT_UNAVAILABLE : result == -ECHILD ? EXIT_USAGE : complain_error(result, &err);
}
