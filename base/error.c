#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void set_text(struct error *err, const char *format, va_list args) {
    char text[sizeof err->text + 4];
    vsnprintf(text, sizeof text, format, args);
    struct span kept = text_cut(span_of(text), sizeof err->text - 1);
    memcpy(err->text, text, kept.len);
    err->text[kept.len] = '\0';
}

void error_set(struct error *err, const char *format, ...) {
    int saved = errno;
    va_list args;
    va_start(args, format);
    set_text(err, format, args);
    va_end(args);
    errno = saved;
}

int error_set_errno(struct error *err, const char *format, ...) {
    int code = errno;
    va_list args;
    va_start(args, format);
    set_text(err, format, args);
    va_end(args);
    error_set(err, "%s: %s", err->text, strerror(code));
    return code;
}
