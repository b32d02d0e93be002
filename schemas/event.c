#include "schemas/event.h"

#include "base/text.h"
#include "schemas/field.h"

enum {
    MAX_RULE = 32,
    MAX_SUBJECT = 512,
    MAX_EVENT_MESSAGE = 1024,
    MAX_TYPE = 256,
    MAX_ERROR_MESSAGE = 8 << 10,
    MAX_TRACEBACK = 32 << 10,
    MAX_HINT = 4 << 10,
};

const char *const layer_names[LAYER_COUNT] = {"scan", "runtime", "resource", "kernel", "lookahead"};

static void put_text(struct buf *out, const char *key, struct span text, size_t limit) {
    wire_put_str(out, key);
    wire_put_text_within(out, text, limit);
}

static void put_line(struct buf *out, int64_t line) {
    wire_put_str(out, "line");
    if (line > 0)
        wire_put_int(out, line);
    else
        wire_put_nil(out);
}

static int read_text(struct wire_item map, const char *key, struct span *ret, struct error *err) {
    struct wire_item value = wire_get(map, key);
    if (value.type != WIRE_STR && value.type != WIRE_NIL)
        return field_refuse(key, "a string", value, err);
    *ret = value.body;
    return 0;
}

static int read_line(struct wire_item map, int64_t *ret, struct error *err) {
    struct wire_item line = wire_get(map, "line");
    return line.type == WIRE_NIL ? 0 : field_int(line, "line", 0, INT32_MAX, ret, err);
}

static bool is_rule(struct span rule) {
    for (size_t i = 0; i < rule.len; i++)
        if ((rule.data[i] < 'a' || rule.data[i] > 'z') && rule.data[i] != '_')
            return false;
    return rule.len > 0 && rule.len <= MAX_RULE;
}

void event_put(struct buf *out, const struct event *event) {
    wire_put_map(out, event->file.len > 0 ? 6 : 5);
    wire_put_str(out, "layer");
    wire_put_str(out, layer_names[event->layer]);
    put_text(out, "rule", event->rule, MAX_RULE);
    put_text(out, "subject", event->subject, MAX_SUBJECT);
    put_line(out, event->line);
    put_text(out, "message", event->message, MAX_EVENT_MESSAGE);
    if (event->file.len > 0)
        put_text(out, "file", event->file, MAX_SUBJECT);
}

int event_parse(struct wire_item map, struct event *ret, struct error *err) {
    if (map.type != WIRE_MAP)
        return field_refuse("event", "a map", map, err);
    int layer = field_choice(wire_get(map, "layer"), "layer", layer_names, LAYER_COUNT, err);
    if (layer < 0)
        return layer;
    struct event event = {.layer = (enum layer)layer, .rule = wire_get_str(map, "rule")};
    if (!is_rule(event.rule))
        return field_refuse("rule", "1 to 32 of a-z and _", wire_get(map, "rule"), err);
    if (read_text(map, "subject", &event.subject, err) < 0 || read_line(map, &event.line, err) < 0 ||
        read_text(map, "message", &event.message, err) < 0 || read_text(map, "file", &event.file, err) < 0)
        return -EINVAL;
    *ret = event;
    return 0;
}

/* A traceback ends with what went wrong, so it is the start that gives way. */
static struct span last_part(struct span text, size_t limit) {
    size_t start = text.len > limit ? text.len - limit : 0;
    while (start > 0 && start < text.len && (text.data[start] & 0xC0) == 0x80)
        start++;
    return start ? span_at(text.data + start, text.len - start) : text;
}

void job_error_put(struct buf *out, const struct job_error *error) {
    wire_put_map(out, 5);
    put_text(out, "type", error->type, MAX_TYPE);
    put_text(out, "message", error->message, MAX_ERROR_MESSAGE);
    put_line(out, error->line);
    put_text(out, "traceback", last_part(error->traceback, MAX_TRACEBACK), MAX_TRACEBACK);
    if (error->hint.data) {
        put_text(out, "hint", error->hint, MAX_HINT);
    } else {
        wire_put_str(out, "hint");
        wire_put_nil(out);
    }
}

int job_error_parse(struct wire_item map, struct job_error *ret, struct error *err) {
    struct job_error error = {.type = wire_get_str(map, "type")};
    if (map.type != WIRE_MAP)
        return field_refuse("error", "a map", map, err);
    if (!error.type.data)
        return field_refuse("type", "a string", wire_get(map, "type"), err);
    if (read_text(map, "message", &error.message, err) < 0 || read_line(map, &error.line, err) < 0 ||
        read_text(map, "traceback", &error.traceback, err) < 0 ||
        read_text(map, "hint", &error.hint, err) < 0)
        return -EINVAL;
    *ret = error;
    return 0;
}
