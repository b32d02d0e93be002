#include "queue/consumer/ending.h"

#include "base/text.h"
#include "schemas/reply_drop.h"
#include "schemas/reply_verdicts.h"

enum {
    REASON_BYTES = 1024,
};

/* Each argument costs Redis time, so a detail that is empty, zero or false is left out. */
static void add_detail(struct request *request, const char *name, struct span value) {
    if (value.len == 0)
        return;
    request_add_str(request, name);
    request_add(request, value);
}

static void add_number(struct request *request, const char *name, int64_t value) {
    if (value == 0)
        return;
    request_add_str(request, name);
    request_add_int(request, value);
}

static void add_reason(struct request *request, const struct outcome *outcome) {
    struct wire_item error = wire_read(buf_span(&outcome->error));
    CLEANUP(buf_free) struct buf reason = {0};
    if (error.type == WIRE_MAP)
        buf_printf(&reason, "%.*s: %.*s", SPAN_ARGS(wire_get_str(error, "type")),
                   SPAN_ARGS(wire_get_str(error, "message")));
    else if (outcome->dropped.len > 0)
        buf_add_str(&reason, "Redis had no room for all that the job printed");
    add_detail(request, "reason", text_cut(buf_span(&reason), REASON_BYTES));
}

static void add_events(struct request *request, const struct outcome *outcome) {
    if (outcome->event_count == 0)
        return;
    CLEANUP(buf_free) struct buf events = {0};
    wire_put_array(&events, outcome->event_count);
    buf_add_span(&events, buf_span(&outcome->events));
    add_detail(request, "events", buf_span(&events));
}

static void add_verdicts(struct request *request, struct span reply) {
    CLEANUP(buf_free) struct buf verdicts = {0};
    reply_put_verdicts(&verdicts, reply);
    if (wire_read(buf_span(&verdicts)).count > 0)
        add_detail(request, "verdicts", buf_span(&verdicts));
}

bool ending_needs_room(const struct local_job *job) {
    return !job->bulk_dropped && reply_bulk(&job->outcome) > REPLY_SMALL_BULK;
}

static void add_bulk(struct request *request, const struct local_job *job) {
    size_t more_bytes = 0;
    for (size_t i = 0; i < job->reply.more_count; i++)
        more_bytes += job->reply.more[i].len;
    add_detail(request, "upload", span_of(job->more.name));
    add_number(request, "chunks", job->more.chunks);
    add_number(request, "more_bytes", (int64_t)more_bytes);
    add_detail(request, "keep", span_of(job->kept.text[0] ? job->lease.job.keep : ""));
    add_detail(request, "kept_id", span_of(job->kept.text));
    add_number(request, "lost_bulk", job->outcome.dropped.len > 0);
    /* A job that has uploaded something has just found room. */
    add_number(request, "needs_room", ending_needs_room(job) && job->more.chunks == 0 && !job->kept.text[0]);
}

void ending_add(struct request *request, const struct local_job *job) {
    static const char *const resumed_names[] = {
        [RESUMED_NOT] = "", [RESUMED_MEMORY] = "hits", [RESUMED_REPLAY] = "rebuilds"};
    request_add_str(request, local_job_id(job));
    request_add_str(request, job->token);
    request_add_str(request, status_names[job->outcome.status]);
    request_add(request, buf_span(&job->reply.bytes));
    request_addf(request, "%.3f", job->outcome.run_ms);

    add_reason(request, &job->outcome);
    add_events(request, &job->outcome);
    add_verdicts(request, buf_span(&job->reply.bytes));
    add_bulk(request, job);
    add_detail(request, "value_hash", span_of(job->value_hash.text));
    add_number(request, "holds_checkpoint", job->outcome.checkpoint_held && !job->checkpoint_evicted);
    add_detail(request, "resumed", span_of(resumed_names[job->outcome.resumed]));
    request_add_str(request, "");
}
