#include "schemas/reply.h"

const char *const status_names[STATUS_COUNT] = {
    "ok", "error", "rejected", "denied", "limit", "crashed", "invalid", "failed", "cancelled",
};

void outcome_add_event(struct outcome *outcome, const struct event *event) {
    /* The last room is for the one event that says which limit or check ended the job. */
    enum {
        RESERVED = 8 << 10
    };
    bool ends_job = event->layer == LAYER_RESOURCE || event->layer == LAYER_LOOKAHEAD;
    size_t before = outcome->events.len;
    event_put(&outcome->events, event);
    if (outcome->events.len < (size_t)REPLY_MAX_EVENT_BYTES - (ends_job ? 0 : RESERVED))
        outcome->event_count++;
    else
        outcome->events.len = before;
}

void outcome_add_note(struct outcome *outcome, const char *text) {
    enum {
        MOST_NOTES = 20,
        MOST_NOTE_BYTES = 1024,
    };
    if (outcome->note_count == MOST_NOTES)
        return;
    wire_put_text_within(&outcome->notes, span_of(text), MOST_NOTE_BYTES);
    outcome->note_count++;
}

struct span outcome_sent_value(const struct outcome *outcome) {
    return buf_span(outcome->converted.len > 0 ? &outcome->converted : &outcome->value);
}

void outcome_fail(struct outcome *outcome, enum status status, const struct job_error *error) {
    struct buf packed = {0}; /* `error` may point into the one that it replaces */
    if (error)
        job_error_put(&packed, error);
    buf_free(&outcome->error);
    buf_free(&outcome->value);
    buf_free(&outcome->converted);
    buf_free(&outcome->preview);
    outcome->error = packed;
    outcome->status = status;
}

void outcome_cancel(struct outcome *outcome) {
    outcome_fail(outcome, STATUS_CANCELLED,
                 &(struct job_error){span_of("Cancelled"), span_of("the job was cancelled"), 0, span_of("")});
}

void outcome_free(struct outcome *outcome) {
    struct buf *parts[] = {
        &outcome->value,      &outcome->converted, &outcome->preview, &outcome->out,
        &outcome->err,        &outcome->error,     &outcome->events,  &outcome->artifacts,
        &outcome->provenance, &outcome->dropped,   &outcome->notes,   &outcome->versions,
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buf_free(parts[i]);
    for (enum check check = 0; check < CHECK_COUNT; check++)
        buf_free(&outcome->verdicts[check]);
    *outcome = (struct outcome){0};
}
