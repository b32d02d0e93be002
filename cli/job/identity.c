#include "cli/job/identity.h"

#include "schemas/digest.h"
#include "schemas/job.h"
#include "schemas/pairs.h"

#include <math.h>
#include <string.h>

enum {
    HASH_DIGITS = 16,
    LONGEST_PREFIX = 128 - 1 - HASH_DIGITS,
};

static struct hash hash_point(const char *prefix, struct span params, int64_t repeat) {
    CLEANUP(buf_free) struct buf point = {0};
    wire_put_map(&point, 3);
    wire_put_str(&point, "prefix");
    wire_put_str(&point, prefix);
    wire_put_str(&point, "params");
    wire_put_packed(&point, params);
    wire_put_str(&point, "repeat");
    wire_put_int(&point, repeat);
    return digest_value(buf_span(&point));
}

char *identity_point_id(const char *prefix, struct span params, json_t *counts) {
    struct hash first = hash_point(prefix, params, 0);
    json_int_t repeat = json_integer_value(json_object_get(counts, first.text));
    json_object_set_new(counts, first.text, json_integer(repeat + 1));
    struct hash hash = repeat > 0 ? hash_point(prefix, params, repeat) : first;
    return xasprintf("%.*s-%.*s", LONGEST_PREFIX, prefix, HASH_DIGITS, hash.text + strlen(HASH_PREFIX));
}

void identity_advance_point_id(char *id) {
    struct hash hash = hash_of(span_of(id));
    memcpy(id + strlen(id) - HASH_DIGITS, hash.text + strlen(HASH_PREFIX), HASH_DIGITS);
}

/* In Python a frame with no window is its bare `ref`, and whole seconds are usually an integer. */
static void put_short_frame(struct buf *out, struct wire_item window) {
    if (window.count == 1) {
        wire_put_packed(out, wire_get(window, "ref").raw);
        return;
    }
    wire_put_map(out, window.count);
    for (struct wire_item key, value; wire_next_pair(&window.body, &key, &value);) {
        wire_put_packed(out, key.raw);
        if (value.type == WIRE_FLOAT && value.real == floor(value.real) && fabs(value.real) < 0x1p53)
            wire_put_int(out, (int64_t)value.real);
        else
            wire_put_packed(out, value.raw);
    }
}

static void put_short_frames(struct buf *out, struct wire_item frames) {
    wire_put_map(out, frames.count);
    for (struct wire_item variable, window; wire_next_pair(&frames.body, &variable, &window);) {
        wire_put_packed(out, variable.raw);
        put_short_frame(out, window);
    }
}

static bool is_default(struct span field, struct wire_item value) {
    if (value.type == WIRE_MAP || value.type == WIRE_ARRAY)
        return value.count == 0;
    return span_is(field, "ttl_s") && value.integer == JOB_DEFAULT_TTL_S;
}

char *identity_digests(struct span message) {
    CLEANUP(pairs_free) struct pairs fields = {0};
    struct wire_item job = wire_read(message);
    for (struct wire_item key, value; wire_next_pair(&job.body, &key, &value);) {
        if (is_default(key.body, value))
            continue;
        if (span_is(key.body, "frames"))
            put_short_frames(pairs_set(&fields, key.body), value);
        else
            wire_put_packed(pairs_set(&fields, key.body), value.raw);
    }
    CLEANUP(buf_free) struct buf short_form = {0};
    pairs_put(&short_form, &fields);
    return xasprintf("%s %s", digest_job(message).text, digest_job(buf_span(&short_form)).text);
}
