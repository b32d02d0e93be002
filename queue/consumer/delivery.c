#include "queue/consumer/delivery.h"

#include "base/log.h"
#include "base/task.h"
#include "base/text.h"
#include "queue/consumer/needs.h"
#include "queue/frames.h"
#include "schemas/reply_drop.h"
#include "schemas/reply_verdicts.h"

#include <stdlib.h>

enum {
    /* An outcome up to this size is packed on the loop. A larger one could hold up the other slots. */
    PACK_ON_LOOP_BYTES = 64 << 10,
    REASON_BYTES = 1024,
};

/* One try at a job's upload or end. */
struct delivery {
    struct control *control;
    struct local_job *job;
    int upload_result;
    struct error upload_error;
};

static struct delivery *delivery_new(struct control *control, struct local_job *job) {
    struct delivery *delivery = xmalloc(sizeof *delivery);
    *delivery = (struct delivery){control, job};
    return delivery;
}

static void add_reason(struct request *request, const struct outcome *outcome) {
    struct wire_item error = wire_read(buf_span(&outcome->error));
    CLEANUP(buf_free) struct buf reason = {0};
    if (error.type == WIRE_MAP)
        buf_printf(&reason, "%.*s: %.*s", SPAN_ARGS(wire_get_str(error, "type")),
                   SPAN_ARGS(wire_get_str(error, "message")));
    else if (outcome->dropped.len > 0)
        buf_add_str(&reason, "Redis had no room for all that the job printed");
    request_add(request, text_cut(buf_span(&reason), REASON_BYTES));
}

static void add_events(struct request *request, const struct outcome *outcome) {
    CLEANUP(buf_free) struct buf events = {0};
    wire_put_array(&events, outcome->event_count);
    buf_add_span(&events, buf_span(&outcome->events));
    request_add(request, buf_span(&events));
}

static void add_verdicts(struct request *request, struct span reply) {
    CLEANUP(buf_free) struct buf verdicts = {0};
    reply_put_verdicts(&verdicts, reply);
    request_add(request, buf_span(&verdicts));
}

static bool needs_room(const struct local_job *job) {
    return !job->bulk_dropped && reply_bulk(&job->outcome) > REPLY_SMALL_BULK;
}

/* The argument `size` of finish.lua. A job that has uploaded something has just found room. */
static const char *size_name(const struct local_job *job) {
    if (job->outcome.dropped.len > 0)
        return "dropped";
    return needs_room(job) && job->more.chunks == 0 && !job->kept.text[0] ? "large" : "";
}

static void add_for_record(struct request *request, const struct local_job *job) {
    static const char *const resumed_names[] = {
        [RESUMED_NOT] = "", [RESUMED_MEMORY] = "hits", [RESUMED_REPLAY] = "rebuilds"};
    size_t more_bytes = 0;
    for (size_t i = 0; i < job->reply.more_count; i++)
        more_bytes += job->reply.more[i].len;
    request_add_int(request, (int64_t)more_bytes);
    request_add_str(request, job->value_hash.text);
    request_add_int(request, job->outcome.checkpoint_held && !job->checkpoint_evicted);
    request_add_str(request, resumed_names[job->outcome.resumed]);
}

static void add_ending(struct request *request, const struct local_job *local) {
    const struct job *job = &local->lease.job;
    request_add_str(request, status_names[local->outcome.status]);
    request_add(request, buf_span(&local->reply.bytes));
    add_reason(request, &local->outcome);
    request_addf(request, "%.3f", local->outcome.run_ms);
    add_events(request, &local->outcome);
    request_add_str(request, local->more.name);
    request_add_int(request, local->more.chunks);
    request_add_str(request, local->kept.text[0] ? job->keep : "");
    request_add_str(request, local->kept.text);
    request_add_str(request, size_name(local));
    add_verdicts(request, buf_span(&local->reply.bytes));
    add_for_record(request, local);
}

static void drop_bulk(struct control *control, struct local_job *job);
static void deliver_anew(struct control *control, struct local_job *job);

static void on_ended(void *context, const redisReply *result) {
    CLEANUP(free_pointer) struct delivery *delivery = context;
    struct core *core = delivery->control->core;
    struct local_job *job = delivery->job;
    if (!result) {
        job->state = LOCAL_END_DUE;
    } else if (span_is(answer_span(result), "missing")) {
        job->state = LOCAL_UPLOAD_DUE;
        core_retry_later(core);
    } else if (span_is(answer_span(result), "full")) {
        drop_bulk(delivery->control, job);
    } else if (span_is(answer_span(result), "stopping")) {
        outcome_cancel(&job->outcome);
        deliver_anew(delivery->control, job);
    } else {
        if (span_is(answer_span(result), "stale"))
            log_event(LOG_INFO, "lease.stale", "job %s had already ended, or gone to another worker",
                      job->name);
        local_jobs_remove(&core->jobs, job);
    }
}

static void send_end(struct control *control, struct local_job *job) {
    job->state = LOCAL_END_DUE;
    if (!link_is_up(control->link))
        return;
    job->state = LOCAL_END_SENT;
    struct control_call *call = control_begin(control, job->requeued ? "requeue" : "finish", job);
    request_add_str(&call->request, job->name);
    request_add_str(&call->request, job->token);
    if (!job->requeued)
        add_ending(&call->request, job);
    else if (job->declined)
        needs_add(&call->request, &job->lease.job);
    else
        request_add_str(&call->request, "");
    control_send(call, on_ended, delivery_new(control, job));
}

static void pack(struct local_job *job, const char *queue) {
    CLEANUP(free_pointer) char *prefix = upload_key_prefix(queue, job->more.name);
    struct reply_facts facts = {
        .job = &job->lease.job,
        .attempt = job->lease.attempt,
        .replay = job->lease.replay,
        .queue_ms = job->lease.queue_ms,
        .kept = job->kept.text[0] ? job->kept.text : NULL,
        .more_prefix = prefix,
        .chunk_bytes = UPLOAD_CHUNK_BYTES,
    };
    bool is_ancestor = job->outcome.status == STATUS_OK && (facts.job->checkpoint || facts.job->keep[0]);
    job->value_hash = is_ancestor ? hash_of(buf_span(&job->outcome.value)) : (struct hash){0};
    packed_reply_free(&job->reply);
    reply_pack(&facts, &job->outcome, &job->reply);
}

static bool keeps_value(const struct local_job *job) {
    return job->lease.job.keep[0] && job->outcome.status == STATUS_OK;
}

/* This runs on a thread of its own. */
static void upload_parts(void *context) {
    struct delivery *delivery = context;
    struct local_job *job = delivery->job;
    const struct consumer_options *options = &delivery->control->core->options;
    struct conn *conn = conn_new(options->endpoint, options->queue);
    struct error *err = &delivery->upload_error;
    int result = 0;
    if (keeps_value(job))
        result = frames_stage(conn, wire_read(buf_span(&job->outcome.value)).body, &job->kept, err);
    if (result == 0) {
        pack(job, options->queue);
        result = upload_send(conn, &job->more, job->reply.more, job->reply.more_count, err);
    }
    delivery->upload_result = result;
    conn_free(conn);
}

static void on_uploaded(void *context) {
    CLEANUP(free_pointer) struct delivery *delivery = context;
    struct core *core = delivery->control->core;
    if (delivery->upload_result == 0) {
        send_end(delivery->control, delivery->job);
        return;
    }
    if (delivery->upload_result == -ENOSPC && needs_room(delivery->job)) {
        drop_bulk(delivery->control, delivery->job);
        return;
    }
    delivery->job->state = LOCAL_UPLOAD_DUE;
    core_log_error(core, delivery->upload_result, delivery->upload_error.text);
    core_retry_later(core);
}

static void start_upload(struct control *control, struct local_job *job) {
    if (!job->more.name[0])
        job->more = upload_new();
    job->more.when_full = needs_room(job) ? UPLOAD_LEAVE_ROOM : UPLOAD_OVERFILL;
    job->state = LOCAL_UPLOADING;
    task_start(control->core->loop, upload_parts, on_uploaded, delivery_new(control, job));
}

static void deliver(struct control *control, struct local_job *job) {
    if (!keeps_value(job) && reply_bulk(&job->outcome) <= PACK_ON_LOOP_BYTES) {
        pack(job, control->core->options.queue);
        if (job->reply.more_count == 0) {
            send_end(control, job);
            return;
        }
    }
    start_upload(control, job);
}

/* The outcome has changed, so what was uploaded is of no use, and is left to expire. */
static void deliver_anew(struct control *control, struct local_job *job) {
    job->more = (struct upload){0};
    job->kept = (struct hash){0};
    deliver(control, job);
}

static void drop_bulk(struct control *control, struct local_job *job) {
    log_event(LOG_WARNING, "reply.dropped",
              "Redis has no room for the %zu bytes that job %s returned and printed, so its reply goes "
              "without most of them",
              reply_bulk(&job->outcome), job->name);
    outcome_drop_bulk(&job->outcome);
    job->bulk_dropped = true;
    deliver_anew(control, job);
}

void delivery_finish(struct control *control, struct local_job *job, struct outcome *outcome) {
    job->outcome = *outcome;
    *outcome = (struct outcome){0};
    deliver(control, job);
}

void delivery_requeue(struct control *control, struct local_job *job) {
    job->requeued = true;
    send_end(control, job);
}

void delivery_retry(struct control *control) {
    struct local_job *job;
    if (!link_is_up(control->link))
        return;
    TAILQ_FOREACH(job, &control->core->jobs, entry) {
        if (job->state == LOCAL_UPLOAD_DUE)
            start_upload(control, job);
        else if (job->state == LOCAL_END_DUE)
            send_end(control, job);
    }
}
