#include "schemas/reply_drop.h"

#include "base/text.h"

enum {
    TEXT_END_BYTES = 2 << 10, /* This much of each end of a text stays. */
};

struct losses {
    struct buf pairs;
    size_t count;
};

static void note_loss(struct losses *losses, const char *field, size_t bytes) {
    if (bytes == 0)
        return;
    wire_put_str(&losses->pairs, field);
    wire_put_int(&losses->pairs, (int64_t)bytes);
    losses->count++;
}

/* Gives the number of bytes that it cut. */
static size_t cut_middle(struct buf *text) {
    if (text->len <= 2 * (size_t)TEXT_END_BYTES)
        return 0;
    struct span head = text_cut(buf_span(text), TEXT_END_BYTES);
    size_t tail_start = text_cut(buf_span(text), text->len - TEXT_END_BYTES).len;
    struct buf ends = {0};
    buf_add_span(&ends, head);
    buf_printf(&ends, "\n[%zu bytes were dropped here, because Redis had no room for them]\n",
               tail_start - head.len);
    buf_add(&ends, text->data + tail_start, text->len - tail_start);
    buf_free(text);
    *text = ends;
    return tail_start - head.len;
}

static void drop_results(struct outcome *outcome, struct losses *losses) {
    CLEANUP(free_pointer)
    char *message = xasprintf(
        "the job ran to its end, but Redis had no room for the %zu bytes of its value and artifacts",
        outcome->value.len + outcome->converted.len + outcome->artifacts.len);
    /* A packed nil, which is one byte, is no loss. */
    note_loss(losses, "value",
              wire_read(buf_span(&outcome->value)).type == WIRE_NIL ? 0 : outcome_sent_value(outcome).len);
    note_loss(losses, "artifacts", outcome->artifacts.len);
    buf_free(&outcome->value);
    buf_free(&outcome->converted);
    buf_free(&outcome->artifacts);
    outcome->artifact_count = 0;
    if (outcome->status != STATUS_OK)
        return;
    struct job_error error = {
        .type = span_of("RedisFull"),
        .message = span_of(message),
        .hint =
            span_of("Return less. Or make room in Redis, and run the job again with `paddock dlq replay`."),
    };
    struct buf preview = buf_take(&outcome->preview);
    outcome_fail(outcome, STATUS_FAILED, &error);
    outcome->preview = preview;
}

void outcome_drop_bulk(struct outcome *outcome) {
    struct losses losses = {0};
    note_loss(&losses, "stdout", cut_middle(&outcome->out));
    note_loss(&losses, "stderr", cut_middle(&outcome->err));
    if (outcome->value.len + outcome->converted.len + outcome->artifacts.len > REPLY_SMALL_BULK)
        drop_results(outcome, &losses);
    if (losses.count > 0) {
        wire_put_map(&outcome->dropped, losses.count);
        buf_add_span(&outcome->dropped, buf_span(&losses.pairs));
    }
    buf_free(&losses.pairs);
}
