/* Getting a job's end into Redis, however many tries that takes. */
#include "queue/consumer/parts.h"

#include "base/log.h"
#include "base/task.h"
#include "base/text.h"
#include "queue/frames.h"

enum {
    /* Up to here an outcome is packed on the loop. Past it, mending and copying could hold up other slots. */
    SMALL_BULK = 64 << 10,
    RECENT_CODE_BYTES = 16 << 10,
    REASON_BYTES = 1024,
};

static void add_reason(struct request *request, const struct outcome *outcome) {
    struct wire_item error = wire_read(buf_span(&outcome->error));
    CLEANUP(buf_free) struct buf reason = {0};
    if (error.type == WIRE_MAP)
        buf_printf(&reason, "%.*s: %.*s", SPAN_ARGS(wire_get_str(error, "type")),
                   SPAN_ARGS(wire_get_str(error, "message")));
    request_add(request, text_cut(buf_span(&reason), REASON_BYTES));
}

static void add_events(struct request *request, const struct outcome *outcome) {
    CLEANUP(buf_free) struct buf events = {0};
    wire_put_array(&events, outcome->event_count);
    buf_add_span(&events, buf_span(&outcome->events));
    request_add(request, buf_span(&events));
}

static void add_ending(struct request *request, const struct held *held) {
    const struct job *job = &held->lease.job;
    request_add_str(request, status_names[held->outcome.status]);
    request_add(request, buf_span(&held->reply.bytes));
    add_reason(request, &held->outcome);
    request_addf(request, "%.3f", held->outcome.run_ms);
    add_events(request, &held->outcome);
    request_add(request, text_cut(job->code, RECENT_CODE_BYTES));
    request_add_str(request, held->more.name);
    request_add_int(request, held->more.chunks);
    request_add_str(request, held->kept.text[0] ? job->keep : "");
    request_add_str(request, held->kept.text);
}

static void on_ended(struct call *call, const redisReply *result) {
    struct held *held = call->held;
    if (!result) {
        held->state = HELD_UNSENT;
    } else if (span_is(answer_span(result), "missing")) {
        held->state = HELD_UNSTORED;
        consumer_retry_later(call->consumer);
    } else {
        if (span_is(answer_span(result), "stale"))
            log_event(LOG_INFO, "lease.stale", "job %s had already ended, or gone to another worker",
                      held->name);
        held_free(held);
    }
}

static void send_end(struct held *held) {
    held->state = HELD_UNSENT;
    if (!link_is_up(held->consumer->control))
        return;
    held->state = HELD_SENT;
    struct call *call = call_begin(held->consumer, held->released ? "release" : "finish", held);
    request_add_str(&call->request, held->name);
    request_add_str(&call->request, held->token);
    if (!held->released)
        add_ending(&call->request, held);
    call->done = on_ended;
    call_send(call);
}

static void pack(struct held *held) {
    CLEANUP(free_pointer) char *prefix = upload_key_prefix(held->consumer->options.queue, held->more.name);
    struct reply_facts facts = {
        .job = &held->lease.job,
        .attempt = held->lease.attempt,
        .replay = held->lease.replay,
        .queue_ms = held->lease.queue_ms,
        .kept = held->kept.text[0] ? held->kept.text : NULL,
        .more_prefix = prefix,
        .chunk_bytes = UPLOAD_CHUNK_BYTES,
    };
    packed_reply_free(&held->reply);
    reply_pack(&facts, &held->outcome, &held->reply);
}

static bool keeps_value(const struct held *held) {
    return held->lease.job.keep[0] && held->outcome.status == STATUS_OK;
}

/* On a thread of its own. */
static void upload_parts(void *context) {
    struct held *held = context;
    struct conn *conn = conn_new(held->consumer->options.endpoint, held->consumer->options.queue);
    int result = 0;
    if (keeps_value(held))
        result = frames_stage(conn, wire_read(buf_span(&held->outcome.value)).body, &held->kept,
                              &held->store_error);
    if (result == 0) {
        pack(held);
        result = upload_send(conn, &held->more, held->reply.more, held->reply.more_count, &held->store_error);
    }
    held->store_result = result;
    conn_free(conn);
}

static void on_uploaded(void *context) {
    struct held *held = context;
    if (held->store_result == 0) {
        send_end(held);
        return;
    }
    held->state = HELD_UNSTORED;
    consumer_complain(held->consumer, held->store_result, held->store_error.text);
    consumer_retry_later(held->consumer);
}

static void store(struct held *held) {
    if (!held->more.name[0]) {
        held->more = upload_new();
        held->more.overfill = true;
    }
    held->state = HELD_STORING;
    task_start(held->consumer->loop, upload_parts, on_uploaded, held);
}

void consumer_finish(struct consumer *consumer, struct lease *lease, struct outcome *outcome) {
    struct held *held = (struct held *)lease;
    held->outcome = *outcome;
    *outcome = (struct outcome){0};
    if (!keeps_value(held) && reply_bulk(&held->outcome) <= SMALL_BULK) {
        pack(held);
        if (held->reply.more_count == 0) {
            send_end(held);
            return;
        }
    }
    store(held);
}

void consumer_requeue(struct consumer *consumer, struct lease *lease) {
    struct held *held = (struct held *)lease;
    held->released = true;
    send_end(held);
}

void delivery_retry(struct consumer *consumer) {
    struct held *held;
    if (!link_is_up(consumer->control))
        return;
    TAILQ_FOREACH(held, &consumer->held, entry) {
        if (held->state == HELD_UNSTORED)
            store(held);
        else if (held->state == HELD_UNSENT)
            send_end(held);
    }
}
