#include "schemas/field.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    LONGEST_SHOWN = 72,
};

struct shown field_show_text(struct span text) {
    struct shown shown;
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, text_cut(text, LONGEST_SHOWN), false);
    snprintf(shown.text, sizeof shown.text, "\"%s%s\"", buf_str(&printable),
             text.len > LONGEST_SHOWN ? "…" : "");
    return shown;
}

struct shown field_show(struct wire_item value) {
    struct shown shown;
    if (value.type == WIRE_STR)
        return field_show_text(value.body);
    if (value.type == WIRE_INT)
        snprintf(shown.text, sizeof shown.text, "%" PRId64, value.integer);
    else if (value.type == WIRE_FLOAT)
        snprintf(shown.text, sizeof shown.text, "the float %g", value.real);
    else
        snprintf(shown.text, sizeof shown.text, "%s", wire_type_name(value.type));
    return shown;
}

int field_refuse(const char *name, const char *expected, struct wire_item value, struct error *err) {
    return fail(err, EINVAL, "`%s` must be %s, not %s", name, expected, field_show(value).text);
}

static int place_of(struct wire_item value, const char *const *names, size_t count) {
    for (size_t i = 0; value.type == WIRE_STR && i < count; i++)
        if (span_is(value.body, names[i]))
            return (int)i;
    return -ENOENT;
}

int field_find(struct wire_item key, const char *where, const char *const *names, size_t count,
               struct error *err) {
    int place = place_of(key, names, count);
    if (place >= 0)
        return place;
    CLEANUP(free_pointer) char *inside = where ? xasprintf(" in `%s`", where) : xstrdup("");
    if (key.type != WIRE_STR)
        return fail(err, EINVAL, "a field's name%s must be a string, not %s", inside, field_show(key).text);
    return fail(err, EINVAL, "unknown field %s%s; did you mean `%s`?", field_show(key).text, inside,
                text_nearest(key.body, names, count));
}

int field_choice(struct wire_item value, const char *name, const char *const *choices, size_t count,
                 struct error *err) {
    int place = place_of(value, choices, count);
    if (place >= 0)
        return place;
    CLEANUP(buf_free) struct buf expected = {0};
    for (size_t i = 0; i < count; i++)
        buf_printf(&expected, "%s\"%s\"", i == 0 ? "" : i + 1 < count ? ", " : " or ", choices[i]);
    return field_refuse(name, buf_str(&expected), value, err);
}

int field_int(struct wire_item value, const char *name, int64_t least, int64_t most, int64_t *ret,
              struct error *err) {
    /* From 2^53 on, a float may be the rounding of another integer than the one that was meant. */
    bool whole_float =
        value.type == WIRE_FLOAT && fabs(value.real) < 0x1p53 && value.real == floor(value.real);
    int64_t integer = whole_float ? (int64_t)value.real : value.integer;
    if ((value.type == WIRE_INT || whole_float) && integer >= least && integer <= most) {
        *ret = integer;
        return 0;
    }
    CLEANUP(free_pointer) char *expected = xasprintf("an integer from %" PRId64 " to %" PRId64, least, most);
    return field_refuse(name, expected, value, err);
}
