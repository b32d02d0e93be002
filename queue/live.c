#include "queue/live.h"

#include "base/text.h"
#include "queue/scripts.h"

#include <stdlib.h>

static const char *const stream_names[PRINTED_COUNT] = {"stdout", "stderr"};

int live_is_offered(struct conn *conn, struct error *err) {
    struct request request = {0};
    script_begin(&request, "offered", conn_queue(conn));
    request_add_str(&request, "live");
    CLEANUP(buf_free) struct buf answer = {0};
    int result = script_ask(conn, &request, &answer, err);
    return result < 0 ? result : (int)wire_read(buf_span(&answer)).integer;
}

static struct span find_field(const redisReply *fields, const char *name) {
    for (size_t i = 0; i + 1 < fields->elements; i += 2)
        if (span_is(answer_span(fields->element[i]), name))
            return answer_span(fields->element[i + 1]);
    return (struct span){0};
}

static int64_t find_number(const redisReply *fields, const char *name) {
    CLEANUP(free_pointer) char *digits = span_dup(find_field(fields, name));
    return strtoll(digits, NULL, 10);
}

static void begin_attempt(struct live_reader *reader, int64_t attempt, int64_t started_ms) {
    if (reader->shown[PRINTED_STDOUT].len + reader->shown[PRINTED_STDERR].len > 0)
        reader->restarted(reader->context, attempt);
    reader->shown[PRINTED_STDOUT].len = reader->shown[PRINTED_STDERR].len = 0;
    reader->attempt = attempt;
    reader->started_ms = started_ms;
}

/* A job that was put back keeps its attempt's number, so the time tells the two starts apart. An entry after
 * a gap, where the stream was trimmed or a write was lost, is passed over. */
static void take_entry(struct live_reader *reader, const redisReply *fields) {
    int64_t attempt = find_number(fields, "attempt"), started_ms = find_number(fields, "started_ms");
    if (attempt != reader->attempt || started_ms != reader->started_ms)
        begin_attempt(reader, attempt, started_ms);
    for (enum printed stream = 0; stream < PRINTED_COUNT; stream++) {
        struct span text = find_field(fields, stream_names[stream]);
        if (text.len > 0 && find_number(fields, "offset") == (int64_t)reader->shown[stream].len) {
            buf_add_span(&reader->shown[stream], text);
            reader->show(reader->context, stream, text);
        }
    }
}

void live_reader_read(struct live_reader *reader, struct conn *conn, const char *run, const char *id) {
    if (reader->is_refused)
        return;
    CLEANUP(free_pointer) char *suffix = xasprintf("live:%s:%s", run, id);
    struct request request = {0};
    request_add_str(&request, "XREAD");
    request_add_str(&request, "STREAMS");
    request_add_key(&request, conn_queue(conn), suffix);
    request_add_str(&request, nonempty_or(reader->last_entry, "0"));
    CLEANUP(answer_free) redisReply *answer = NULL;
    struct error err;
    int result = conn_call(conn, &request, &answer, &err);
    reader->is_refused = result == -EREMOTE;
    if (result < 0 || answer->elements != 1)
        return;
    const redisReply *entries = answer->element[0]->element[1];
    for (size_t i = 0; i < entries->elements; i++) {
        free(reader->last_entry);
        reader->last_entry = span_dup(answer_span(entries->element[i]->element[0]));
        take_entry(reader, entries->element[i]->element[1]);
    }
}

void live_reader_finish(struct live_reader *reader, struct wire_item reply) {
    int64_t attempt = wire_get(reply, "attempt").integer;
    for (enum printed stream = 0; stream < PRINTED_COUNT; stream++) {
        struct span text = wire_get_str(reply, stream_names[stream]);
        if (text.len > 0 && attempt != reader->attempt)
            begin_attempt(reader, attempt, 0);
        /* At a limit a reply has only the ends of a long text, so it may part from what was shown. */
        const struct buf *shown = &reader->shown[stream];
        size_t same = 0;
        while (same < text.len && same < shown->len && text.data[same] == shown->data[same])
            same++;
        same = text_cut(text, same).len;
        if (same < text.len)
            reader->show(reader->context, stream, span_at(text.data + same, text.len - same));
    }
}

void live_reader_free(struct live_reader *reader) {
    free_pointer(&reader->last_entry);
    buf_free(&reader->shown[PRINTED_STDOUT]);
    buf_free(&reader->shown[PRINTED_STDERR]);
}
