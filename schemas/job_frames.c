#include "schemas/job_frames.h"

#include "base/hash.h"
#include "schemas/bound.h"
#include "schemas/field.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

/* A century. In nanoseconds, which pandas counts in, it still fits 63 bits. */
static const double longest_lag_s = 100 * 365.25 * 86400;

enum window_field {
    WINDOW_REF,
    WINDOW_SINCE,
    WINDOW_UNTIL,
    WINDOW_COLUMNS,
    WINDOW_LAG_S,
    WINDOW_FIELD_COUNT,
};

static const char *const window_fields[WINDOW_FIELD_COUNT] = {"ref", "since", "until", "columns", "lag_s"};

static const char *const keywords[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield",
};

static const char *const bound_names[] = {"pd", "np", "params"};

static bool is_among(struct span word, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (span_is(word, names[i]))
            return true;
    return false;
}

static bool is_word(struct span name) {
    mbstate_t state = {0};
    for (size_t pos = 0, len; pos < name.len; pos += len) {
        wchar_t letter;
        len = mbrtowc(&letter, (const char *)name.data + pos, name.len - pos, &state);
        if (len == 0 || len > name.len - pos)
            return false;
        if (letter != '_' && !(pos == 0 ? iswalpha((wint_t)letter) : iswalnum((wint_t)letter)))
            return false;
    }
    return name.len > 0;
}

static bool is_identifier(struct span name) {
    if (is_word(name))
        return true;
    /* Python takes the letters of any script, which the C library knows only in a UTF-8 locale. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!utf8)
        return false;
    locale_t before = uselocale(utf8);
    bool result = is_word(name);
    uselocale(before);
    freelocale(utf8);
    return result;
}

static int check_variable(struct wire_item key, struct error *err) {
    const char *fault = NULL;
    if (key.type != WIRE_STR || key.body.len > JOB_MAX_NAME || !is_identifier(key.body))
        fault = "is not a Python identifier of at most 128 bytes";
    else if (is_among(key.body, keywords, COUNT_OF(keywords)))
        fault = "is a Python keyword";
    else if (is_among(key.body, bound_names, COUNT_OF(bound_names)))
        fault = "is taken: every job has `pd`, `np` and `params`";
    else if (key.body.len >= 2 && memcmp(key.body.data, "__", 2) == 0)
        fault = "starts with two underscores, as Python's own names do";
    return fault ? fail(err, EINVAL, "the variable %s in `frames` %s", field_show(key).text, fault) : 0;
}

static int read_ref(struct wire_item value, const char *name, struct span *ret, struct error *err) {
    struct hash id;
    if (value.type != WIRE_STR || !(job_name_is_valid(value.body) || hash_parse(value.body, &id)))
        return field_refuse(name, "a frame's name (" JOB_NAME_RULE ") or id (sha256: and 64 hex digits)",
                            value, err);
    *ret = value.body;
    return 0;
}

/* A timestamp is written into `text`, so that every bound is ISO 8601 from here on. */
static int read_bound(struct wire_item value, const char *name, char text[static JOB_TIME_TEXT],
                      struct span *ret, struct error *err) {
    struct timespec time;
    struct tm utc;
    if (wire_timestamp(value, &time) && gmtime_r(&time.tv_sec, &utc)) {
        size_t len = strftime(text, JOB_TIME_TEXT, "%04Y-%m-%dT%H:%M:%S", &utc);
        (void)snprintf(text + len, JOB_TIME_TEXT - len, ".%09ldZ", time.tv_nsec);
        *ret = span_of(text);
        return 0;
    }
    struct bound bound;
    if (value.type != WIRE_STR || !bound_parse(value.body, &bound))
        return field_refuse(
            name, "an ISO 8601 date or time, such as \"2024-01-31\" or \"2024-01-31T16:00:00Z\"", value, err);
    *ret = value.body;
    return 0;
}

/* A label is a string or a number, or a list of them where the columns have several levels. */
static bool are_labels(struct wire_item list, bool outermost) {
    struct wire_item label;
    for (struct span rest = list.body; wire_next(&rest, &label);)
        if (label.type != WIRE_STR && !wire_is_number(label) &&
            !(outermost && label.type == WIRE_ARRAY && are_labels(label, false)))
            return false;
    return list.count > 0;
}

static int read_window_field(enum window_field field, struct wire_item value, const char *name,
                             struct job_frame *frame, struct error *err) {
    switch (field) {
    case WINDOW_REF:
        return read_ref(value, name, &frame->ref, err);
    case WINDOW_SINCE:
        return read_bound(value, name, frame->since_text, &frame->since, err);
    case WINDOW_UNTIL:
        return read_bound(value, name, frame->until_text, &frame->until, err);
    case WINDOW_COLUMNS:
        if (value.type != WIRE_ARRAY)
            return field_refuse(name, "a list of column names", value, err);
        if (!are_labels(value, true))
            return fail(err, EINVAL, "`%s` must list at least one column, each a string or a number", name);
        frame->columns = value.raw;
        return 0;
    default:
        if (!wire_is_number(value) || !(value.real >= 0 && value.real <= longest_lag_s))
            return field_refuse(name, "a number of seconds, from 0 to 100 years", value, err);
        frame->lag_s = value.real;
        return 0;
    }
}

/* Where only one bound has an offset, their order depends on the frame's zone, which is not known here. */
static bool is_backwards(const struct job_frame *frame) {
    struct bound since, until;
    return bound_parse(frame->since, &since) && bound_parse(frame->until, &until) &&
           since.first_s > until.last_s + (since.zoned == until.zoned ? 0 : 86400);
}

static int read_window(struct wire_item map, const char *where, struct job_frame *frame, struct error *err) {
    struct wire_item key, value;
    for (struct span rest = map.body; wire_next_pair(&rest, &key, &value);) {
        int field = field_find(key, where, window_fields, WINDOW_FIELD_COUNT, err);
        if (field < 0)
            return field;
        CLEANUP(free_pointer) char *name = xasprintf("%s.%s", where, window_fields[field]);
        if (value.type != WIRE_NIL &&
            read_window_field((enum window_field)field, value, name, frame, err) < 0)
            return -EINVAL;
    }
    if (!frame->ref.data)
        return fail(err, EINVAL, "`%s.ref` is required: the frame's name or id", where);
    if (is_backwards(frame))
        return fail(err, EINVAL, "`%s.since` (%.*s) is later than its `until` (%.*s)", where,
                    SPAN_ARGS(frame->since), SPAN_ARGS(frame->until));
    return 0;
}

int job_frames_parse(struct wire_item map, struct job *job, struct error *err) {
    if (map.type != WIRE_MAP)
        return field_refuse("frames", "a map from variable names to frames", map, err);
    if (map.count > JOB_MAX_FRAMES)
        return fail(err, EINVAL, "`frames` has %u entries, and the limit is %d", map.count, JOB_MAX_FRAMES);
    job->frames = xcalloc(map.count + 1, sizeof *job->frames);
    struct wire_item key, value;
    for (struct span rest = map.body; wire_next_pair(&rest, &key, &value);) {
        if (check_variable(key, err) < 0)
            return -EINVAL;
        if (value.type == WIRE_NIL)
            continue;
        struct job_frame *frame = &job->frames[job->frame_count];
        frame->variable = key.body;
        CLEANUP(free_pointer) char *where = xasprintf("frames.%.*s", SPAN_ARGS(key.body));
        int result = value.type == WIRE_MAP ? read_window(value, where, frame, err)
                                            : read_ref(value, where, &frame->ref, err);
        if (result < 0)
            return result;
        job->frame_count++;
    }
    return 0;
}
