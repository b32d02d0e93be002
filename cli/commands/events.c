#include "base/text.h"
#include "cli/command.h"
#include "cli/render/output.h"
#include "queue/inspect.h"
#include "schemas/event.h"
#include "schemas/field.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    WAIT_MS = 5000,
};

static const struct option options[] = {
    {"follow", NULL, "go on printing events as they happen"},
    {"last", "N", "start N events from the stream's end, instead of at its oldest"},
    {"run", "RUN", "only this run's"},
    {"layer", "LAYER", "only this layer's: scan, runtime, resource, kernel or lookahead"},
    {0},
};

static bool matches(const struct args *args, struct wire_item event, const char *field) {
    const char *wanted = args_text(args, field);
    return !wanted || span_is(wire_get_str(event, field), wanted);
}

static int print_line(struct wire_item event, struct error *err) {
    CLEANUP(buf_free) struct buf line = {0};
    buf_printf(&line, "%s  %.*s/%" PRId64 "/%.*s  %.*s/%.*s",
               phrase_time(wire_get(event, "time_ms").integer).text, SPAN_ARGS(wire_get_str(event, "run")),
               wire_get(event, "iteration").integer, SPAN_ARGS(wire_get_str(event, "id")),
               SPAN_ARGS(wire_get_str(event, "layer")), SPAN_ARGS(wire_get_str(event, "rule")));
    if (wire_get(event, "line").type == WIRE_INT)
        buf_printf(&line, "  line %" PRId64, wire_get(event, "line").integer);
    buf_add_str(&line, "  ");
    buf_add_span(&line, wire_get_str(event, "message"));
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, buf_span(&line), false);
    puts(buf_str(&printable));
    return output_flush(err);
}

static int print_matching(const struct args *args, struct wire_item events, struct error *err) {
    int result = 0;
    for (struct wire_item event; result == 0 && wire_next(&events.body, &event);)
        if (matches(args, event, "run") && matches(args, event, "layer"))
            result = args_flag(args, "json") ? print_json(event.raw, err) : print_line(event, err);
    return result;
}

static int print_from(const struct args *args, struct stream_mark mark, struct error *err) {
    CLEANUP(buf_free) struct buf packed = {0};
    bool follow = args_flag(args, "follow"), reached = false, away = false;
    for (;;) {
        /* The first call does not wait, so that it tells at once whether Redis is there. */
        int result = inspect_events(args_conn(args), &mark, follow && reached ? WAIT_MS : 0, &packed, err);
        if (result == -ENOTCONN && follow && reached) {
            if (!away)
                complain(EXIT_UNAVAILABLE, "%s; trying again", err->text);
            away = true;
            sleep(1);
            continue;
        }
        if (result < 0)
            return result;
        reached = true;
        away = false;
        struct wire_item events = wire_read(buf_span(&packed));
        result = print_matching(args, events, err);
        if (result < 0 || (events.count == 0 && !follow))
            return result;
    }
}

static int run_events(const struct args *args) {
    if (args_word_count(args) > 0)
        return complain(EXIT_USAGE, "events takes no arguments; --run names a run");
    struct error err;
    struct stream_mark mark = STREAM_START;
    int64_t last = -1;
    struct wire_item layer = {.type = WIRE_STR, .body = span_of(args_text(args, "layer"))};
    if (layer.body.data && field_choice(layer, "--layer", layer_names, LAYER_COUNT, &err) < 0)
        return complain_error(-EINVAL, &err);
    int result = args_int(args, "last", 0, INT32_MAX, &last, &err);
    if (result == 0 && last >= 0)
        result = inspect_events_tail(args_conn(args), last, &mark, &err);
    if (result == 0)
        result = print_from(args, mark, &err);
    return result < 0 ? complain_error(result, &err) : EXIT_DONE;
}

const struct command command_events = {
    .name = "events",
    .usage = "events [--follow] [--last N] [--run RUN] [--layer LAYER]",
    .summary = "Print the enforcement events of finished jobs",
    .options = {options},
    .run = run_events,
};
