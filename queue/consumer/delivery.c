#include "queue/consumer/delivery.h"

#include "base/log.h"
#include "base/task.h"
#include "queue/consumer/ending.h"
#include "queue/consumer/needs.h"
#include "queue/frames.h"
#include "schemas/reply_drop.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* An outcome up to this size is packed on the loop. A larger one could hold up the other slots. */
    PACK_ON_LOOP_BYTES = 64 << 10,
};

/* One try at a job's upload. */
struct delivery {
    struct control *control;
    struct local_job *job;
    int upload_result;
    struct error upload_error;
};

/* One call that finishes or requeues jobs. */
struct sent_ends {
    struct control *control;
    struct job_group group;
};

static void drop_bulk(struct control *control, struct local_job *job);
static void deliver_anew(struct control *control, struct local_job *job);

static void take_result(struct control *control, struct local_job *job, struct span result) {
    if (span_is(result, "missing")) {
        job->state = LOCAL_UPLOAD_DUE;
        core_retry_later(control->core);
    } else if (span_is(result, "full")) {
        drop_bulk(control, job);
    } else if (span_is(result, "stopping")) {
        outcome_cancel(&job->outcome);
        deliver_anew(control, job);
    } else {
        if (span_is(result, "stale"))
            log_event(LOG_INFO, "lease.stale", "job %s had already ended, or gone to another worker",
                      job->name);
        local_jobs_remove(&control->core->jobs, job);
    }
}

static void on_ended(void *context, const redisReply *results) {
    CLEANUP(free_pointer) struct sent_ends *sent = context;
    for (size_t i = 0; i < sent->group.count; i++) {
        if (results)
            take_result(sent->control, sent->group.jobs[i], answer_span(results->element[i]));
        else
            sent->group.jobs[i]->state = LOCAL_END_DUE;
    }
}

/* NULL while the link is down. The jobs' ends are then sent one by one when it is back. */
static struct control_call *begin_ends(struct control *control, const char *script,
                                       const struct job_group *group) {
    bool is_up = link_is_up(control->link);
    for (size_t i = 0; i < group->count; i++)
        group->jobs[i]->state = is_up ? LOCAL_END_SENT : LOCAL_END_DUE;
    return is_up ? control_begin(control, script, group->count) : NULL;
}

static void send_ends(struct control_call *call, const struct job_group *group) {
    struct sent_ends *sent = xmalloc(sizeof *sent);
    *sent = (struct sent_ends){call->control, *group};
    control_send(call, on_ended, sent);
}

void delivery_send(struct control *control, const struct job_group *group, int ahead,
                   const struct local_job *in_slot) {
    struct control_call *call = begin_ends(control, "finish", group);
    if (!call)
        return;
    const char *name = group->jobs[0]->name;
    request_add_int(&call->request, ahead);
    request_add(&call->request, span_at(name, strcspn(name, ":")));
    request_add_str(&call->request, in_slot ? local_job_id(in_slot) : "");
    for (size_t i = 0; i < group->count; i++)
        ending_add(&call->request, group->jobs[i]);
    send_ends(call, group);
}

void delivery_requeue(struct control *control, const struct job_group *group) {
    for (size_t i = 0; i < group->count; i++)
        group->jobs[i]->requeued = true;
    struct control_call *call = begin_ends(control, "requeue", group);
    if (!call)
        return;
    for (size_t i = 0; i < group->count; i++) {
        const struct local_job *job = group->jobs[i];
        request_add_str(&call->request, job->name);
        request_add_str(&call->request, job->token);
        if (job->declined)
            needs_add(&call->request, &job->lease.job);
        else
            request_add_str(&call->request, "");
    }
    send_ends(call, group);
}

static void send_end(struct control *control, struct local_job *job) {
    struct job_group alone = {1, {job}};
    if (job->requeued)
        delivery_requeue(control, &alone);
    else
        delivery_send(control, &alone, 0, NULL);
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
    if (delivery->upload_result == -ENOSPC && ending_needs_room(delivery->job)) {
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
    job->more.when_full = ending_needs_room(job) ? UPLOAD_LEAVE_ROOM : UPLOAD_OVERFILL;
    job->state = LOCAL_UPLOADING;
    struct delivery *delivery = xmalloc(sizeof *delivery);
    *delivery = (struct delivery){control, job};
    task_start(control->core->loop, upload_parts, on_uploaded, delivery);
}

bool delivery_pack(const struct control *control, struct local_job *job) {
    if (keeps_value(job) || reply_bulk(&job->outcome) > PACK_ON_LOOP_BYTES)
        return false;
    pack(job, control->core->options.queue);
    return job->reply.more_count == 0;
}

void delivery_finish(struct control *control, struct local_job *job) {
    if (delivery_pack(control, job))
        send_end(control, job);
    else
        start_upload(control, job);
}

/* The outcome has changed, so what was uploaded is of no use, and is left to expire. */
static void deliver_anew(struct control *control, struct local_job *job) {
    job->more = (struct upload){0};
    job->kept = (struct hash){0};
    delivery_finish(control, job);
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
