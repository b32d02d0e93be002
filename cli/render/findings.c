#include "cli/render/findings.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_SHOWN_BYTES = 200, /* of one source line */
};

static void add_heading(struct buf *out, struct span code, const char *filename, int64_t line) {
    text_add_printable(out, span_of(filename), false);
    if (line > 0)
        buf_printf(out, ":%" PRId64, line);
    buf_add_str(out, "\n");
    struct span source = text_line(code, line);
    if (!source.data)
        return;
    buf_printf(out, "%5" PRId64 " | ", line);
    text_add_printable(out, text_cut(source, MAX_SHOWN_BYTES), true);
    buf_add_str(out, source.len > MAX_SHOWN_BYTES ? " …\n" : "\n");
}

static void add_note(struct buf *out, struct span label, struct wire_item about) {
    buf_add_str(out, "      = ");
    text_add_printable(out, label, false);
    buf_add_str(out, ": ");
    text_add_printable(out, wire_get_str(about, "message"), false);
    buf_add_str(out, "\n");
}

void print_findings(struct span code, const char *filename, struct wire_item events) {
    CLEANUP(buf_free) struct buf out = {0};
    int64_t shown = -1;
    struct wire_item event;
    for (struct span rest = events.body; events.type == WIRE_ARRAY && wire_next(&rest, &event);) {
        int64_t line = wire_get(event, "line").integer;
        if (line != shown)
            add_heading(&out, code, filename, line);
        shown = line;
        CLEANUP(free_pointer)
        char *label = xasprintf("%.*s/%.*s", SPAN_ARGS(wire_get_str(event, "layer")),
                                SPAN_ARGS(wire_get_str(event, "rule")));
        add_note(&out, span_of(label), event);
    }
    fputs(buf_str(&out), stdout);
}

void print_error_line(struct span code, const char *filename, struct wire_item error) {
    CLEANUP(buf_free) struct buf out = {0};
    add_heading(&out, code, filename, wire_get(error, "line").integer);
    add_note(&out, wire_get_str(error, "type"), error);
    fputs(buf_str(&out), stdout);
}
