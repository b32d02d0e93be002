#include "schemas/limits.h"

#include "schemas/field.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* So that a limit in bytes or in nanoseconds fits 63 bits. */
static const double largest_limit = 1e9;

const char *const limit_names[LIMIT_COUNT] = {"memory_mb", "cpu_s", "wall_s", "output_mb"};

static int set_limit(struct limits *limits, struct wire_item key, struct wire_item value, struct error *err) {
    int limit = field_find(key, "limits", limit_names, LIMIT_COUNT, err);
    if (limit < 0)
        return limit;
    if (value.type == WIRE_NIL)
        return 0;
    if (!wire_is_number(value) || !(value.real > 0 && value.real <= largest_limit))
        return fail(err, EINVAL, "`limits.%s` must be a number above 0 and at most %.0f, not %s",
                    limit_names[limit], largest_limit, field_show(value).text);
    limits->of[limit] = value.real;
    return 0;
}

int limits_parse(struct wire_item map, struct limits *ret, struct error *err) {
    struct limits limits = {0};
    struct wire_item key, value;
    if (map.type != WIRE_MAP && map.type != WIRE_NIL)
        return field_refuse("limits", "a map", map, err);
    for (struct span rest = map.body; wire_next_pair(&rest, &key, &value);) {
        int result = set_limit(&limits, key, value, err);
        if (result < 0)
            return result;
    }
    *ret = limits;
    return 0;
}

int limits_parse_setting(const char *setting, struct limits *limits, struct error *err) {
    const char *equals = strchr(setting, '=');
    if (!equals)
        return fail(err, EINVAL, "a limit is written as NAME=NUMBER, such as wall_s=30, not %s",
                    field_show_text(span_of(setting)).text);
    char *end;
    struct wire_item key = {.type = WIRE_STR, .body = span_at(setting, (size_t)(equals - setting))};
    struct wire_item value = {
        .type = WIRE_FLOAT, .body = span_of(equals + 1), .real = strtod(equals + 1, &end)};
    if (*end || !(value.real > 0))
        value.type = WIRE_STR;
    return set_limit(limits, key, value, err);
}

void limits_put(struct buf *out, const struct limits *limits) {
    size_t given = 0;
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        given += limits->of[limit] > 0;
    wire_put_map(out, given);
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        double value = limits->of[limit];
        if (!(value > 0))
            continue;
        wire_put_str(out, limit_names[limit]);
        if (value == floor(value))
            wire_put_int(out, (int64_t)value);
        else
            wire_put_float(out, value);
    }
}

struct limits limits_overlay(struct limits base, struct limits over) {
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (over.of[limit] > 0)
            base.of[limit] = over.of[limit];
    return base;
}

int limits_within(const struct limits *asked, const struct limits *most, struct error *err) {
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (most->of[limit] > 0 && asked->of[limit] > most->of[limit])
            return fail(err, EINVAL, "`limits.%s` asks for %.10g, and the worker allows at most %.10g",
                        limit_names[limit], asked->of[limit], most->of[limit]);
    return 0;
}
