#include "cli/command.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

int complain(enum exit_status status, const char *format, ...) {
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, span_of(text), false);
    fflush(stdout);
    fprintf(stderr, "paddock: %s\n", buf_str(&printable));
    return (int)status;
}

int complain_error(int result, const struct error *err) {
    if (result == -EPIPE) /* the reader has all that it wants, as after `| head` */
        return EXIT_DONE;
    bool from_redis = result == -ENOTCONN || result == -ENOSPC || result == -EREMOTE;
    return complain(from_redis ? EXIT_UNAVAILABLE : EXIT_USAGE, "%s", err->text);
}
