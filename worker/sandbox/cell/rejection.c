#include "worker/sandbox/cell/rejection.h"

#include "worker/sandbox/cell/ending.h"
#include "worker/sandbox/source.h"
#include "worker/sandbox/supervisor_socket.h"

enum {
    MESSAGE_ROOM = 6 << 10, /* leaves room, under an error's limit, for one more finding and the last line */
};

void rejection_end(const struct scan_report *report) {
    struct ending ending = {.name = "rejected", .error.type = span_of("Rejected")};
    struct buf message = {0}, lines = {0};
    size_t unlisted = 0;
    struct event last = {0};
    struct wire_item packed;
    for (struct span rest = buf_span(&report->events); wire_next(&rest, &packed);) {
        supervisor_socket_send(CELL_EVENT, packed.raw);
        struct event finding;
        struct error err;
        if (message.len > MESSAGE_ROOM || event_parse(packed, &finding, &err) < 0) {
            unlisted++;
            continue;
        }
        if (message.len == 0 && !finding.file.data)
            ending.error.line = finding.line;
        buf_printf(&message, "%sline %lld: %.*s", message.len ? "\n" : "", (long long)finding.line,
                   SPAN_ARGS(finding.message));
        bool is_new_line = finding.line != last.line || !span_equal(finding.file, last.file);
        if (is_new_line && finding.file.data)
            source_add_module_frame(&lines, finding.file, finding.line);
        else if (is_new_line)
            source_add_frame(&lines, finding.line, NULL);
        last = finding;
    }
    if (unlisted)
        buf_printf(&message, "\nand %zu more", unlisted);
    ending.error.message = buf_span(&message);
    ending.error.traceback = buf_span(&lines);
    ending.error.hint = buf_span(&report->hint);
    ending_send(&ending);
}
