#include "cli/render/printed.h"

#include "base/text.h"
#include "cli/command.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void write_printable(enum printed stream, struct span text) {
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, text, true);
    fputs(buf_str(&printable), stream == PRINTED_STDOUT ? stdout : stderr);
}

/* The csv module ends lines with \r\n, which hides nothing and so needs no escape. */
void printer_add(struct printer *printer, enum printed stream, struct span text) {
    if (text.len == 0)
        return;
    fflush(stdout);
    if (printer->holds_return[stream] && text.data[0] != '\n')
        write_printable(stream, span_of("\r"));
    printer->mid_line[stream] = text.data[text.len - 1] != '\n';
    printer->holds_return[stream] = text.data[text.len - 1] == '\r';
    text.len -= printer->holds_return[stream];

    CLEANUP(buf_free) struct buf lines = {0};
    for (const uint8_t *end; (end = memmem(text.data, text.len, "\r\n", 2));) {
        size_t len = (size_t)(end - text.data);
        buf_add(&lines, text.data, len);
        text = span_at(end + 1, text.len - len - 1);
    }
    buf_add_span(&lines, text);
    write_printable(stream, buf_span(&lines));
    fflush(stdout);
}

void printer_end(struct printer *printer) {
    for (enum printed stream = 0; stream < PRINTED_COUNT; stream++) {
        if (printer->mid_line[stream])
            write_printable(stream, span_of(printer->holds_return[stream] ? "\r\n" : "\n"));
        fflush(stdout);
    }
    *printer = (struct printer){0};
}

static void show(void *context, enum printed stream, struct span text) {
    printer_add(context, stream, text);
}

static void say_restarted(void *context, int64_t attempt) {
    printer_end(context);
    complain(EXIT_DONE, "the job lost its worker and has started again; this is attempt %" PRId64, attempt);
}

struct live_reader printer_reader(struct printer *printer) {
    return (struct live_reader){show, say_restarted, printer};
}
