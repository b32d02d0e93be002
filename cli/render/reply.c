#include "cli/render/reply.h"

#include "cli/render/findings.h"
#include "cli/render/output.h"
#include "cli/render/printed.h"
#include "cli/render/value.h"

#include <inttypes.h>
#include <stdio.h>

/* Whole lines, in order with what went to the other stream. */
static void print_text(FILE *to, struct span text) {
    struct printer printer = {0};
    printer_add(&printer, to == stdout ? PRINTED_STDOUT : PRINTED_STDERR, text);
    printer_end(&printer);
}

static void add_labelled(struct buf *out, const char *label, struct span text) {
    if (text.len > 0)
        buf_printf(out, "%s%.*s", label, SPAN_ARGS(text));
}

void reply_add_fault(struct buf *out, struct wire_item reply) {
    struct wire_item error = wire_get(reply, "error");
    add_labelled(out, "", wire_get_str(error, "type"));
    add_labelled(out, ": ", wire_get_str(error, "message"));
    if (wire_get(error, "line").integer > 0)
        buf_printf(out, " (line %" PRId64 ")", wire_get(error, "line").integer);
}

static void print_error(struct wire_item reply) {
    struct wire_item error = wire_get(reply, "error");
    CLEANUP(buf_free) struct buf text = {0};
    buf_add_span(&text, wire_get_str(error, "traceback"));
    if (text.len == 0)
        reply_add_fault(&text, reply);
    print_text(stdout, buf_span(&text));
    text.len = 0;
    add_labelled(&text, "hint: ", wire_get_str(error, "hint"));
    print_text(stdout, buf_span(&text));
}

static void print_placebo(struct wire_item placebo) {
    CLEANUP(buf_free) struct buf text = {0};
    struct span verdict = wire_get_str(placebo, "verdict");
    add_labelled(&text, "placebo: ", verdict);
    if (span_is(verdict, "clean"))
        buf_printf(&text, ", p-value %.2g", wire_get(placebo, "p_value").real);
    if (wire_get(placebo, "runs").integer > 0)
        buf_printf(&text, " (%" PRId64 " reruns)", wire_get(placebo, "runs").integer);
    if (!span_is(verdict, "leak")) /* a leak's reason is among the findings */
        add_labelled(&text, "\n  ", wire_get_str(placebo, "reason"));
    print_text(stdout, buf_span(&text));
}

static void print_lookahead(struct wire_item lookahead) {
    CLEANUP(buf_free) struct buf text = {0};
    int64_t count = wire_get(lookahead, "cuts").integer;
    add_labelled(&text, "look-ahead: ", wire_get_str(lookahead, "verdict"));
    add_labelled(&text, ", first at ", wire_get_str(lookahead, "first"));
    add_labelled(&text, ", in column ", wire_get_str(lookahead, "column"));
    if (count > 0)
        buf_printf(&text, " (%" PRId64 " cut%s)", count, count == 1 ? "" : "s");
    if (!span_is(wire_get_str(lookahead, "verdict"), "leak")) /* a leak's reason is among the findings */
        add_labelled(&text, "\n  ", wire_get_str(lookahead, "reason"));
    print_text(stdout, buf_span(&text));
}

static void print_notes(struct wire_item notes) {
    struct wire_item note;
    for (struct span rest = notes.body; wire_next(&rest, &note);) {
        CLEANUP(buf_free) struct buf text = {0};
        add_labelled(&text, "note: ", note.body);
        print_text(stderr, buf_span(&text));
    }
}

static void print_usage(struct wire_item reply) {
    struct wire_item usage = wire_get(reply, "usage"), seed = wire_get(wire_get(reply, "provenance"), "seed");
    CLEANUP(buf_free) struct buf text = {0};
    add_labelled(&text, "", wire_get_str(reply, "status"));
    double run_ms = wire_get(usage, "run_ms").real;
    if (run_ms >= 1000)
        buf_printf(&text, " in %.1f s", run_ms / 1000);
    else if (run_ms > 0)
        buf_printf(&text, " in %.1f ms", run_ms);
    if (run_ms > 0)
        buf_printf(&text, ", %.0f ms of CPU, %.0f MB at peak", wire_get(usage, "cpu_ms").real,
                   wire_get(usage, "peak_memory_mb").real);
    if (seed.type == WIRE_INT)
        buf_printf(&text, ", seed %" PRId64, seed.integer);
    add_labelled(&text, "\nkept as ", wire_get_str(reply, "kept"));
    print_text(stderr, buf_span(&text));
}

int reply_show(struct wire_item reply, struct span code, const char *filename, struct error *err) {
    struct wire_item value = wire_get(reply, "value");
    int result = value.type == WIRE_NIL ? 0 : value_show(value, err);
    print_findings(code, filename, wire_get(reply, "events"));
    if (!span_is(wire_get_str(reply, "status"), "rejected")) /* its error only repeats the findings */
        print_error(reply);
    print_lookahead(wire_get(reply, "lookahead"));
    print_placebo(wire_get(reply, "placebo"));
    print_notes(wire_get(reply, "notes"));
    print_usage(reply);
    return result;
}
