#include "schemas/reply_pack.h"

#include <math.h>

enum {
    REPLY_VERSION = 1,
    SMALL_FIELDS = 15,
    MAP_HEAD_BYTES = 3,
};

/* A field that may go to `more`: its key and the start of its value, and then the rest of that. */
struct bulky {
    struct buf head;
    struct span body;
    bool moved;
};

static size_t size_of(const struct bulky *field) {
    return field->head.len + field->body.len;
}

static struct bulky bulky_text(const char *key, const struct buf *text) {
    struct bulky field = {0};
    wire_put_str(&field.head, key);
    wire_put_text(&field.head, buf_span(text));
    return field;
}

static void gather_bulky(struct outcome *outcome, struct bulky fields[static REPLY_BULKY_FIELDS]) {
    fields[0] = (struct bulky){.body = outcome_sent_value(outcome)};
    wire_put_str(&fields[0].head, "value");
    if (outcome->value.len == 0)
        wire_put_nil(&fields[0].head);
    fields[1] = bulky_text("stdout", &outcome->out);
    fields[2] = bulky_text("stderr", &outcome->err);
    fields[3] = (struct bulky){.body = buf_span(&outcome->artifacts)};
    wire_put_str(&fields[3].head, "artifacts");
    wire_put_map(&fields[3].head, outcome->artifact_count);
}

static void put_packed(struct buf *out, const char *key, struct span packed) {
    wire_put_str(out, key);
    wire_put_packed(out, packed);
}

static void put_int(struct buf *out, const char *key, int64_t value) {
    wire_put_str(out, key);
    wire_put_int(out, value);
}

static void put_str(struct buf *out, const char *key, const char *value) {
    wire_put_str(out, key);
    wire_put_str(out, value);
}

/* Three decimals: the digits past them are noise, and cost a reader tokens. */
static void put_measure(struct buf *out, const char *key, double value) {
    wire_put_str(out, key);
    wire_put_float(out, round(value * 1000) / 1000);
}

void reply_put_who(struct buf *out, const struct job *job) {
    put_str(out, "id", job->id);
    put_str(out, "run", job->answerable ? job->run : NULL);
    if (job->answerable)
        put_int(out, "iteration", job->iteration);
    else
        put_str(out, "iteration", NULL);
}

/* queue/lua/lib/endings.lua writes the same fields for a job that no cell finished. */
static void put_small_fields(struct buf *out, const struct reply_facts *facts,
                             const struct outcome *outcome) {
    reply_put_who(out, facts->job);
    put_int(out, "v", REPLY_VERSION);
    put_packed(out, "meta", facts->job->meta);
    put_int(out, "attempt", facts->attempt);
    put_int(out, "replay", facts->replay);
    put_str(out, "status", status_names[outcome->status]);
    wire_put_str(out, "preview");
    wire_put_text(out, buf_span(&outcome->preview));
    put_packed(out, "error", buf_span(&outcome->error));
    wire_put_str(out, "events");
    wire_put_array(out, outcome->event_count);
    buf_add_span(out, buf_span(&outcome->events));
    put_packed(out, "lookahead", buf_span(&outcome->verdicts[CHECK_LOOKAHEAD]));
    if (outcome->verdicts[CHECK_PLACEBO].len > 0)
        put_packed(out, "placebo", buf_span(&outcome->verdicts[CHECK_PLACEBO]));
    if (outcome->note_count > 0) {
        wire_put_str(out, "notes");
        wire_put_array(out, outcome->note_count);
        buf_add_span(out, buf_span(&outcome->notes));
    }
    put_str(out, "kept", facts->kept);
    wire_put_str(out, "usage");
    wire_put_map(out, 4);
    put_measure(out, "queue_ms", facts->queue_ms);
    put_measure(out, "run_ms", outcome->run_ms);
    put_measure(out, "cpu_ms", outcome->cpu_ms);
    put_measure(out, "peak_memory_mb", outcome->peak_memory_mb);
    put_packed(out, "provenance", buf_span(&outcome->provenance));
    if (outcome->dropped.len > 0)
        put_packed(out, "dropped", buf_span(&outcome->dropped));
}

/* Writes the pair `more`, for a map of `bytes` bytes, in place of what `out` held. */
static void write_more_keys(struct buf *out, const struct reply_facts *facts, size_t bytes) {
    size_t chunks = (bytes + facts->chunk_bytes - 1) / facts->chunk_bytes;
    out->len = 0;
    wire_put_str(out, "more");
    wire_put_array(out, chunks);
    for (size_t i = 0; i < chunks; i++) {
        CLEANUP(free_pointer) char *key = xasprintf("%s%zu", facts->more_prefix, i);
        wire_put_str(out, key);
    }
}

/* The largest go first, so that a large value leaves what was printed in the reply. Gives how many moved. */
static size_t move_until_fit(struct bulky *fields, size_t small_bytes, const struct reply_facts *facts,
                             struct buf *more_keys) {
    size_t staying = MAP_HEAD_BYTES + small_bytes, moved_bytes = 1 /* their map's head */, moved = 0;
    for (size_t i = 0; i < REPLY_BULKY_FIELDS; i++)
        staying += size_of(&fields[i]);
    for (; moved < REPLY_BULKY_FIELDS && staying + more_keys->len > REPLY_MAX_INLINE; moved++) {
        struct bulky *largest = fields;
        for (size_t i = 1; i < REPLY_BULKY_FIELDS; i++)
            if (largest->moved || (!fields[i].moved && size_of(&fields[i]) > size_of(largest)))
                largest = &fields[i];
        largest->moved = true;
        staying -= size_of(largest);
        moved_bytes += size_of(largest);
        write_more_keys(more_keys, facts, moved_bytes);
    }
    return moved;
}

static void add_to_more(struct packed_reply *reply, const struct bulky *field, size_t moved) {
    struct buf *head = &reply->heads[reply->more_count / 2];
    if (reply->more_count == 0)
        wire_put_map(head, moved);
    buf_add_span(head, buf_span(&field->head));
    reply->more[reply->more_count++] = buf_span(head);
    reply->more[reply->more_count++] = field->body;
}

void reply_pack(const struct reply_facts *facts, struct outcome *outcome, struct packed_reply *ret) {
    CLEANUP(buf_free) struct buf small = {0};
    CLEANUP(buf_free) struct buf more_keys = {0};
    struct bulky fields[REPLY_BULKY_FIELDS];
    put_small_fields(&small, facts, outcome);
    gather_bulky(outcome, fields);
    size_t moved = move_until_fit(fields, small.len, facts, &more_keys);

    *ret = (struct packed_reply){0};
    wire_put_map(&ret->bytes, SMALL_FIELDS + (outcome->verdicts[CHECK_PLACEBO].len > 0) +
                                  (outcome->note_count > 0) + (outcome->dropped.len > 0) +
                                  REPLY_BULKY_FIELDS - moved + (moved > 0));
    buf_add_span(&ret->bytes, buf_span(&small));
    for (size_t i = 0; i < REPLY_BULKY_FIELDS; i++) {
        if (fields[i].moved) {
            add_to_more(ret, &fields[i], moved);
        } else {
            buf_add_span(&ret->bytes, buf_span(&fields[i].head));
            buf_add_span(&ret->bytes, fields[i].body);
        }
        buf_free(&fields[i].head);
    }
    buf_add_span(&ret->bytes, buf_span(&more_keys));
}

void packed_reply_free(struct packed_reply *reply) {
    buf_free(&reply->bytes);
    for (size_t i = 0; i < REPLY_BULKY_FIELDS; i++)
        buf_free(&reply->heads[i]);
    *reply = (struct packed_reply){0};
}

size_t reply_bulk(const struct outcome *outcome) {
    return outcome->value.len + outcome->converted.len + outcome->out.len + outcome->err.len +
           outcome->artifacts.len;
}
