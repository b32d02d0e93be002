#include "worker/supervisor/job/report.h"

#include "base/text.h"
#include "schemas/limits.h"
#include "schemas/value.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_NOTE = 1 << 20, /* an event or a result, before its texts are cut */
    LONGEST_PREVIEW = 8 << 10,
    LONGEST_ARTIFACT_NAME = 4096,
    LONGEST_VERSIONS = 16 << 10,
    LONGEST_REASON = 1024,
    LONGEST_QUOTE = 500,
    PRINTED_END = 16 << 10, /* what is kept at each end of a flood */
    DEEPEST_NOTE = 4,
    DEEPEST_VALUE = 80,
};

static int take_event(struct report *report, struct span payload, struct error *err) {
    struct event event;
    if (wire_check(payload, DEEPEST_NOTE, err) < 0 || event_parse(wire_read(payload), &event, err) < 0)
        return -EBADMSG;
    if (event.layer == LAYER_LOOKAHEAD)
        return fail(err, EBADMSG, "only the supervisor judges look-ahead");
    outcome_add_event(&report->outcome, &event);
    return 0;
}

static int take_line(struct report *report, struct span payload, struct error *err) {
    int32_t line;
    if (payload.len != sizeof line)
        return fail(err, EBADMSG, "a line number has %zu bytes", payload.len);
    memcpy(&line, payload.data, sizeof line);
    report->line = line > 0 ? line : 0;
    return 0;
}

/* The first one is sent before any job code runs, so it is the only one to believe. */
static int take_frames_open(struct report *report, struct span payload, struct error *err) {
    int64_t bytes = 0;
    if (payload.len == sizeof bytes)
        memcpy(&bytes, payload.data, sizeof bytes);
    if (bytes <= 0 || report->private_bytes > 0)
        return fail(err, EBADMSG, "a memory figure is malformed, or is the second");
    report->private_bytes = bytes;
    return 0;
}

/* As with that figure, only the first can be believed. cell_runner.c keeps it only if it asked for it. */
static int take_compiled(struct report *report, struct span payload, struct error *err) {
    if (report->has_compiled)
        return fail(err, EBADMSG, "its compiled code is the second");
    report->compiled = buf_take(&report->inbox.payload);
    report->has_compiled = true;
    return 0;
}

static int take_snapshot(struct report *report, struct span payload, struct error *err) {
    buf_free(&report->snapshot);
    report->snapshot = buf_take(&report->inbox.payload);
    report->has_snapshot = true;
    return 0;
}

static int take_note(struct report *report, struct span payload, struct error *err) {
    CLEANUP(free_pointer) char *text = span_dup(payload);
    outcome_add_note(&report->outcome, text);
    return 0;
}

static bool is_text(struct wire_item item) {
    return item.type == WIRE_STR && text_is_utf8(item.body);
}

static int take_versions(struct report *report, struct span payload, struct error *err) {
    bool sound = payload.len <= LONGEST_VERSIONS && wire_check(payload, DEEPEST_NOTE, err) == 0 &&
                 wire_read(payload).type == WIRE_MAP;
    struct span rest = sound ? wire_read(payload).body : (struct span){0};
    for (struct wire_item name, version; sound && wire_next_pair(&rest, &name, &version);)
        sound = is_text(name) && (version.type == WIRE_NIL || is_text(version));
    if (!sound)
        return fail(err, EBADMSG, "the versions of its libraries are not a small map of texts");
    buf_free(&report->outcome.versions);
    report->outcome.versions = buf_take(&report->inbox.payload);
    return 0;
}

static int take_value(struct report *report, struct span payload, struct error *err) {
    if (payload.len == 0 || report->outcome.value.len > 0)
        return fail(err, EBADMSG, "a value is empty, or is the second");
    report->outcome.value = buf_take(&report->inbox.payload);
    return 0;
}

static int take_pick(struct report *report, struct span payload, struct error *err) {
    if (report->pick.data)
        return fail(err, EBADMSG, "a pick is the second");
    report->pick = buf_take(&report->inbox.payload);
    return 0;
}

/* A reader may well join the name to a folder of its own. */
static bool stays_in_folder(struct span name) {
    size_t start = 0;
    for (size_t i = 0; i <= name.len; i++) {
        if (i < name.len && name.data[i] == '\0')
            return false;
        if (i < name.len && name.data[i] != '/')
            continue;
        struct span part = span_at(name.data + start, i - start);
        if (part.len == 0 || span_is(part, ".") || span_is(part, ".."))
            return false;
        start = i + 1;
    }
    return true;
}

static int take_artifact(struct report *report, struct span payload, struct error *err) {
    struct span rest = payload;
    struct wire_item name, content;
    if (!wire_next_pair(&rest, &name, &content) || rest.len > 0 || name.type != WIRE_STR ||
        content.type != WIRE_BIN)
        return fail(err, EBADMSG, "an artifact is not a name and bytes");
    if (name.body.len > LONGEST_ARTIFACT_NAME || !text_is_utf8(name.body) || !stays_in_folder(name.body))
        return fail(err, EBADMSG, "an artifact's name is not a plain relative path");
    buf_add_span(&report->outcome.artifacts, payload);
    report->outcome.artifact_count++;
    return 0;
}

static int find_status(struct span ending, enum status *ret, struct error *err) {
    static const struct {
        const char *ending;
        enum status status;
    } endings[] = {
        {"ok", STATUS_OK},         {"error", STATUS_ERROR},     {"rejected", STATUS_REJECTED},
        {"denied", STATUS_DENIED}, {"memory", STATUS_LIMIT},    {"output", STATUS_LIMIT},
        {"threads", STATUS_LIMIT}, {"refused", STATUS_INVALID},
    };
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (span_is(ending, endings[i].ending)) {
            *ret = endings[i].status;
            return 0;
        }
    return fail(err, EBADMSG, "a result has no known ending");
}

static int take_result(struct report *report, struct span payload, struct error *err) {
    if (wire_check(payload, DEEPEST_NOTE, err) < 0)
        return -EBADMSG;
    struct wire_item result = wire_read(payload);
    enum status status = STATUS_OK;
    if (find_status(wire_get_str(result, "ending"), &status, err) < 0)
        return -EBADMSG;

    if (status == STATUS_OK) {
        buf_add_span(&report->outcome.preview, text_cut(wire_get_str(result, "preview"), LONGEST_PREVIEW));
    } else {
        struct job_error error;
        if (job_error_parse(wire_get(result, "error"), &error, err) < 0)
            return -EBADMSG;
        outcome_fail(&report->outcome, status, &error);
    }
    int64_t obstacle = wire_get(result, "obstacle").integer;
    if (obstacle < 0 || obstacle >= OBSTACLE_COUNT)
        return fail(err, EBADMSG, "a result has no known obstacle");
    report->obstacle = (enum fork_obstacle)obstacle;
    report->lacked_thread = span_is(wire_get_str(result, "ending"), "threads");
    struct wire_item suspect = wire_get(result, "suspect_line");
    report->suspect_line = suspect.type == WIRE_INT && suspect.integer > 0 ? suspect.integer : 0;
    report->ended = true;
    return 0;
}

static int take_broken(struct report *report, struct span payload, struct error *err) {
    CLEANUP(buf_free) struct buf why = {0};
    buf_add_str(&why, "the job's process gave up: ");
    buf_add_span(&why, text_cut(payload, LONGEST_REASON));
    outcome_fail(&report->outcome, STATUS_CRASHED,
                 &(struct job_error){.type = span_of("Crash"), .message = buf_span(&why)});
    report->ended = true;
    return 0;
}

static int ignore(struct report *report, struct span payload, struct error *err) {
    return 0;
}

/* All that a running cell may send. */
static const struct handler {
    enum cell_message kind;
    bool is_output;
    int (*take)(struct report *report, struct span payload, struct error *err);
} handlers[] = {
    {CELL_WARMED, false, ignore}, /* it may have crossed the job on the way */
    {CELL_EVENT, false, take_event},
    {CELL_LINE, false, take_line},
    {CELL_VALUE, true, take_value},
    {CELL_ARTIFACT, true, take_artifact},
    {CELL_RESULT, false, take_result},
    {CELL_BROKEN, false, take_broken},
    {CELL_FRAMES_OPEN, false, take_frames_open},
    {CELL_SNAPSHOT, false, take_snapshot},
    {CELL_NOTE, false, take_note},
    {CELL_VERSIONS, false, take_versions},
    {CELL_PICK, false, take_pick},
    {CELL_COMPILED, false, take_compiled},
};

static const struct handler *find_handler(uint32_t kind) {
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (handlers[i].kind == kind)
            return &handlers[i];
    return NULL;
}

int report_feed(struct report *report, struct span bytes, struct error *err) {
    struct inbox *inbox = &report->inbox;
    for (enum inbox_step step; !report->ended && (step = inbox_next(inbox, &bytes)) != INBOX_EMPTY;) {
        const struct handler *handler = find_handler(inbox->header.kind);
        if (!handler)
            return fail(err, EBADMSG, "no message is of kind %u", inbox->header.kind);
        if (handler->is_output && inbox->header.len > report_room(report))
            return fail(err, EFBIG, "%s of %.1f MB", handler->kind == CELL_VALUE ? "a value" : "an artifact",
                        inbox->header.len / BYTES_PER_MB);
        uint64_t longest =
            handler->kind == CELL_PICK ? cell_most_pick_bytes((double)report->output_limit) : LONGEST_NOTE;
        if (!handler->is_output && inbox->header.len > longest)
            return fail(err, EBADMSG, "a message of kind %u has %u bytes", handler->kind, inbox->header.len);
        if (step == INBOX_WHOLE && handler->take(report, buf_span(&inbox->payload), err) < 0)
            return -EBADMSG;
    }
    return 0;
}

int report_check_value(const struct report *report, struct error *err) {
    struct span value = buf_span(&report->outcome.value);
    if (value.len > 0 && wire_check(value, DEEPEST_VALUE, err) < 0)
        return fail(err, EBADMSG, "its value is broken: %s", err->text);
    for (struct wire_item item; wire_step(&value, &item);)
        if (item.type == WIRE_EXT &&
            (item.integer < VALUE_FIRST_EXTENSION || item.integer > VALUE_LAST_EXTENSION))
            return fail(err, EBADMSG, "its value has an unknown extension type");
    return 0;
}

uint64_t report_room(const struct report *report) {
    const struct outcome *outcome = &report->outcome;
    uint64_t used = outcome->out.len + outcome->err.len + outcome->value.len + outcome->artifacts.len;
    return used < report->output_limit ? report->output_limit - used : 0;
}

static void shorten(struct buf *text, size_t longest) {
    if (text->len <= longest || text->len <= (size_t)PRINTED_END * 3)
        return;
    struct span head = text_cut(buf_span(text), PRINTED_END);
    size_t tail_start = text_cut(buf_span(text), text->len - PRINTED_END).len;
    struct buf kept = {0};
    buf_add_span(&kept, head);
    buf_printf(&kept, "\n[... %zu bytes of printed text left out ...]\n", tail_start - head.len);
    buf_add(&kept, text->data + tail_start, text->len - tail_start);
    buf_free(text);
    *text = kept;
}

void report_shorten_printed(struct report *report, size_t longest) {
    shorten(&report->outcome.out, longest);
    shorten(&report->outcome.err, longest);
}

char *report_describe_failure(const struct report *report) {
    struct wire_item error = wire_read(buf_span(&report->outcome.error));
    return xasprintf("%.*s: %.*s", SPAN_ARGS(wire_get_str(error, "type")),
                     SPAN_ARGS(text_cut(wire_get_str(error, "message"), LONGEST_QUOTE)));
}

void report_free(struct report *report) {
    buf_free(&report->pick);
    inbox_free(&report->inbox);
    buf_free(&report->snapshot);
    buf_free(&report->compiled);
    outcome_free(&report->outcome);
}
