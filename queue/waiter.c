#include "queue/waiter.h"

#include "base/clock.h"
#include "base/io.h"
#include "queue/producer.h"
#include "queue/scripts.h"
#include "schemas/reply.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What await.lua answers for a job that has no reply. */
enum job_state {
    STATE_MAYBE_UNREAD,
    STATE_PENDING,
    STATE_ID_TAKEN,
    STATE_GONE,
};

enum {
    LOOK_AT_ALL_MS = 1000, /* in case a name in the mailbox was lost */
    MOST_NAMES = 1000,     /* taken from the mailbox at once */
};

struct entry {
    struct awaited job;
    char *name;     /* "run:id" */
    uint64_t epoch; /* the connection's, when Redis last took the job */
    bool is_due;    /* the job may have ended since the last look */
    bool is_over;
};

struct waiter {
    struct conn *conn;
    const char *run;
    int64_t iteration;
    waiter_callback *receive;
    void *context;
    char mailbox[17];
    char *reply_suffix;
    struct entry *entries;
    size_t count;
    uint64_t epoch; /* the connection's, at the last look at all jobs */
    int64_t look_at_all_ms;
    bool saw_worker;
};

struct waiter *waiter_new(struct conn *conn, const char *run, int64_t iteration, waiter_callback *receive,
                          void *context) {
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){conn, run, iteration, receive, context, .saw_worker = true};
    waiter->reply_suffix = xasprintf("reply:%s:%" PRId64, run, iteration);
    random_hex(waiter->mailbox, sizeof waiter->mailbox);
    return waiter;
}

static void entry_free(struct entry *entry) {
    free(entry->job.id);
    free(entry->job.digests);
    free(entry->name);
    buf_free(&entry->job.message);
}

void waiter_free(struct waiter **variable) {
    struct waiter *waiter = *variable;
    if (!waiter)
        return;
    for (size_t i = 0; i < waiter->count; i++)
        entry_free(&waiter->entries[i]);
    free(waiter->entries);
    free(waiter->reply_suffix);
    free_pointer(variable);
}

void waiter_add(struct waiter *waiter, struct awaited job) {
    waiter->entries = xrealloc(waiter->entries, (waiter->count + 1) * sizeof *waiter->entries);
    waiter->entries[waiter->count++] = (struct entry){job, xasprintf("%s:%s", waiter->run, job.id),
                                                      conn_epoch(waiter->conn), .is_due = true};
}

size_t waiter_count(const struct waiter *waiter) {
    return waiter->count;
}

const char *waiter_id(const struct waiter *waiter, size_t place) {
    return waiter->entries[place].job.id;
}

bool waiter_saw_worker(const struct waiter *waiter) {
    return waiter->saw_worker;
}

static struct request begin_await(const struct waiter *waiter, const char *mailbox) {
    struct request request = {0};
    script_begin(&request, "await", conn_queue(waiter->conn));
    request_add_str(&request, mailbox);
    return request;
}

static void add_to_await(struct request *request, const char *name, const char *digests,
                         const char *reply_suffix) {
    request_add_str(request, name);
    request_add_str(request, digests ? digests : "");
    request_add_str(request, reply_suffix);
}

/* On success the answer's second element has a reply or a state for the first jobs that were asked about. */
static int call_await(struct waiter *waiter, struct request *request, redisReply **ret, struct error *err) {
    int result = conn_call(waiter->conn, request, ret, err);
    if (result < 0)
        return result;
    if ((*ret)->elements != 2)
        return fail(err, EREMOTE, "Redis gave an answer that await.lua does not give");
    waiter->saw_worker = (*ret)->element[0]->integer > 0;
    return 0;
}

int waiter_find_earlier(struct waiter *waiter, const char *const *ids, size_t count, const char *digests,
                        size_t *ret_place, struct error *err) {
    struct request request = begin_await(waiter, "");
    for (size_t i = 0; i < count; i++) {
        CLEANUP(free_pointer) char *name = xasprintf("%s:%s", waiter->run, ids[i]);
        add_to_await(&request, name, digests, "");
    }
    CLEANUP(answer_free) redisReply *answer = NULL;
    int result = call_await(waiter, &request, &answer, err);
    if (result < 0)
        return result;
    const redisReply *states = answer->element[1];
    for (size_t i = 0; i < states->elements; i++) {
        bool has_ended = states->element[i]->type == REDIS_REPLY_STRING;
        if (has_ended || states->element[i]->integer == STATE_PENDING) {
            *ret_place = i;
            if (!has_ended)
                return EARLIER_PENDING;
            struct span status = wire_get_str(wire_read(answer_span(states->element[i])), "status");
            return span_is(status, status_names[STATUS_CANCELLED]) ? EARLIER_CANCELLED : EARLIER_ENDED;
        }
    }
    return EARLIER_NONE;
}

/* Sending a job twice is safe, since a worker drops a job whose id it knows. */
static int send_unsent(struct waiter *waiter, struct error *err) {
    for (struct entry *entry = waiter->entries; entry < waiter->entries + waiter->count; entry++) {
        if (entry->job.is_sent)
            continue;
        int result = producer_submit(waiter->conn, buf_span(&entry->job.message), err);
        if (result < 0)
            return result;
        entry->job.is_sent = entry->is_due = true;
        entry->epoch = conn_epoch(waiter->conn);
    }
    return 0;
}

static int deliver(struct waiter *waiter, struct entry *entry, struct span packed, struct error *err) {
    CLEANUP(buf_free) struct buf reply = {0};
    buf_add_span(&reply, packed);
    int result = producer_complete_reply(waiter->conn, &reply, err);
    if (result < 0)
        return result;
    entry->is_over = true;
    waiter->receive(waiter->context, entry->job.index, &reply);
    return 0;
}

static int take_refusal(struct waiter *waiter, struct entry *entry, struct error *err) {
    CLEANUP(buf_free) struct buf who = {0};
    wire_put_map(&who, 3);
    wire_put_str(&who, "id");
    wire_put_str(&who, entry->job.id);
    wire_put_str(&who, "run");
    wire_put_str(&who, waiter->run);
    wire_put_str(&who, "iteration");
    wire_put_int(&who, waiter->iteration);
    CLEANUP(buf_free) struct buf meta = {0};
    wire_put_packed(&meta, wire_get(wire_read(buf_span(&entry->job.message)), "meta").raw);

    struct request request = {0};
    script_begin(&request, "refusal", conn_queue(waiter->conn));
    add_to_await(&request, entry->name, entry->job.digests, waiter->reply_suffix);
    request_add(&request, buf_span(&who));
    request_add(&request, buf_span(&meta));
    CLEANUP(answer_free) redisReply *answer = NULL;
    int result = conn_call(waiter->conn, &request, &answer, err);
    if (result < 0 || answer->type != REDIS_REPLY_STRING)
        return result;
    return deliver(waiter, entry, answer_span(answer), err);
}

static int act_on_state(struct waiter *waiter, struct entry *entry, const redisReply *state,
                        struct error *err) {
    if (state->type == REDIS_REPLY_STRING)
        return deliver(waiter, entry, answer_span(state), err);
    if (state->integer == STATE_PENDING)
        return 0;
    if (state->integer == STATE_ID_TAKEN)
        return take_refusal(waiter, entry, err);
    if (entry->epoch != conn_epoch(waiter->conn)) {
        entry->job.is_sent = false;
    } else if (state->integer == STATE_GONE) {
        entry->is_over = true;
        return fail(err, ENOENT, "Redis has no job %s in run %s: its reply has expired, or it was deleted",
                    entry->job.id, waiter->run);
    }
    return 0;
}

/* A job that is gone is reported only after the replies that came in the same answer are handed over. */
static int look_at_due(struct waiter *waiter, struct error *err) {
    struct request request = begin_await(waiter, waiter->mailbox);
    for (const struct entry *entry = waiter->entries; entry < waiter->entries + waiter->count; entry++)
        if (entry->is_due)
            add_to_await(&request, entry->name, entry->job.digests, waiter->reply_suffix);
    CLEANUP(answer_free) redisReply *answer = NULL;
    int result = call_await(waiter, &request, &answer, err);
    if (result < 0)
        return result;
    const redisReply *states = answer->element[1];
    for (size_t i = 0, used = 0; i < waiter->count && used < states->elements; i++) {
        struct entry *entry = &waiter->entries[i];
        if (!entry->is_due)
            continue;
        int acted = act_on_state(waiter, entry, states->element[used++], err);
        if (acted < 0 && acted != -ENOENT)
            return acted;
        result = acted < 0 ? acted : result;
        entry->is_due = false;
    }
    return result;
}

static void drop_those_over(struct waiter *waiter) {
    size_t kept = 0;
    for (size_t i = 0; i < waiter->count; i++) {
        if (waiter->entries[i].is_over)
            entry_free(&waiter->entries[i]);
        else
            waiter->entries[kept++] = waiter->entries[i];
    }
    waiter->count = kept;
}

/* A job's end pushes its name to the mailboxes that await.lua noted. A name is only a hint to look. */
static int listen_for_ends(struct waiter *waiter, int wait_ms, struct error *err) {
    CLEANUP(free_pointer) char *suffix = xasprintf("mailbox:%s", waiter->mailbox);
    struct request request = {.block_ms = wait_ms};
    request_add_str(&request, "BLMPOP");
    request_addf(&request, "%.3f", wait_ms / 1000.0);
    request_add_int(&request, 1);
    request_add_key(&request, conn_queue(waiter->conn), suffix);
    request_add_str(&request, "LEFT");
    request_add_str(&request, "COUNT");
    request_add_int(&request, MOST_NAMES);
    CLEANUP(answer_free) redisReply *popped = NULL;
    int result = conn_call(waiter->conn, &request, &popped, err);
    if (result < 0 || popped->elements != 2)
        return result;
    const redisReply *names = popped->element[1];
    for (size_t i = 0; i < names->elements; i++)
        for (struct entry *entry = waiter->entries; entry < waiter->entries + waiter->count; entry++)
            entry->is_due |= span_is(answer_span(names->element[i]), entry->name);
    return 0;
}

int waiter_turn(struct waiter *waiter, int wait_ms, struct error *err) {
    int result = send_unsent(waiter, err);
    if (result < 0)
        return result;
    bool all_are_due = now_ms() >= waiter->look_at_all_ms || waiter->epoch != conn_epoch(waiter->conn);
    if (all_are_due) {
        waiter->look_at_all_ms = now_ms() + LOOK_AT_ALL_MS;
        waiter->epoch = conn_epoch(waiter->conn);
    }
    bool any_is_due = false;
    for (size_t i = 0; i < waiter->count; i++) {
        waiter->entries[i].is_due |= all_are_due;
        any_is_due |= waiter->entries[i].is_due;
    }
    if (!any_is_due)
        return listen_for_ends(waiter, wait_ms, err);
    result = look_at_due(waiter, err);
    drop_those_over(waiter);
    return result;
}
