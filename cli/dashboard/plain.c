#include "cli/dashboard/plain.h"

#include "base/hash.h"
#include "cli/render/json.h"
#include "schemas/job.h"

#include <math.h>
#include <string.h>

#define LARGEST_EXACT_INTEGER 0x1p53

enum {
    MOST_MEMBERS = 200,
    MOST_KEY_BYTES = 256,
    HASH_DIGITS = 8,
};

static void put_description(struct buf *out, const char *kind, struct span bytes) {
    CLEANUP(free_pointer)
    char *text = xasprintf("<%s, %zu bytes, hash %.*s>", kind, bytes.len, HASH_DIGITS,
                           hash_of(bytes).text + strlen(HASH_PREFIX));
    wire_put_str(out, text);
}

static void put_as_text(struct buf *out, struct wire_item value) {
    CLEANUP(buf_free) struct buf text = {0};
    struct timespec time;
    char date[JOB_TIME_TEXT];
    if (value.type == WIRE_FLOAT) {
        json_add_float(&text, value.real);
    } else if (wire_timestamp(value, &time)) {
        buf_add(&text, date, strftime(date, sizeof date, "%FT%T", gmtime_r(&time.tv_sec, &(struct tm){0})));
        if (time.tv_nsec)
            buf_printf(&text, ".%09ld", time.tv_nsec);
        buf_add_str(&text, "Z");
    } else if (value.body.len > 0 || !json_add_plain(&text, value)) {
        put_description(out, wire_type_name(value.type), value.body);
        return;
    }
    wire_put_text(out, buf_span(&text));
}

static void put_key(struct buf *out, struct wire_item key) {
    if (key.type == WIRE_STR && key.body.len <= MOST_KEY_BYTES)
        wire_put_text(out, key.body);
    else
        put_as_text(out, key);
}

static void put_value(struct buf *out, struct wire_item value, int depth) {
    struct wire_item key, member;
    if (value.type == WIRE_MAP && depth < JOB_MAX_DEPTH) {
        wire_put_map(out, value.count);
        while (wire_next_pair(&value.body, &key, &member)) {
            put_key(out, key);
            put_value(out, member, depth + 1);
        }
    } else if (value.type == WIRE_ARRAY && depth < JOB_MAX_DEPTH) {
        wire_put_array(out, value.count);
        while (wire_next(&value.body, &member))
            put_value(out, member, depth + 1);
    } else if (value.type == WIRE_STR) {
        wire_put_text(out, value.body);
    } else if (value.type == WIRE_NIL) {
        wire_put_nil(out);
    } else if (value.type == WIRE_BOOL || (value.type == WIRE_FLOAT && isfinite(value.real)) ||
               (value.type == WIRE_INT && fabs(value.real) < LARGEST_EXACT_INTEGER)) {
        wire_put_packed(out, value.raw);
    } else {
        put_as_text(out, value);
    }
}

void plain_put(struct buf *out, struct wire_item value, size_t most_bytes) {
    if (value.body.len > most_bytes)
        put_description(out, wire_type_name(value.type), value.body);
    else
        put_value(out, value, 0);
}

void plain_put_members(struct buf *out, struct wire_item value, size_t most_bytes) {
    if (value.type != WIRE_MAP) {
        plain_put(out, value, most_bytes);
        return;
    }
    struct wire_item key, member;
    wire_put_map(out, value.count > MOST_MEMBERS ? MOST_MEMBERS + 1 : value.count);
    for (size_t i = 0; i < MOST_MEMBERS && wire_next_pair(&value.body, &key, &member); i++) {
        put_key(out, key);
        plain_put(out, member, most_bytes);
    }
    if (value.count > MOST_MEMBERS) {
        wire_put_str(out, "…");
        put_description(out, "the rest", value.body);
    }
}
