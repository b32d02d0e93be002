#include "base/log.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const char *const log_level_names[] = {"debug", "info", "warning", "error"};
static enum log_level least_level = LOG_INFO;
static bool as_json;

void log_configure(enum log_level least, bool json) {
    least_level = least;
    as_json = json;
}

static bool log_enabled(enum log_level level) {
    return level >= least_level;
}

static void add_time(struct buf *line) {
    int64_t ms = unix_ms();
    time_t seconds = ms / 1000;
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    buf_printf(line, "%s.%03dZ", text, (int)(ms % 1000));
}

static void add_field(struct buf *line, const struct log_field *field) {
    if (as_json) {
        buf_printf(line, ",\"%s\":", field->key);
        text_add_json(line, span_of(field->value));
        return;
    }
    if (strcmp(field->key, "message") == 0)
        buf_add_str(line, " ");
    else
        buf_printf(line, " %s=", field->key);
    text_add_printable(line, span_of(field->value), false);
}

void log_fields(enum log_level level, const char *event, const struct log_field *fields, size_t count) {
    if (!log_enabled(level))
        return;
    CLEANUP(buf_free) struct buf line = {0};
    buf_add_str(&line, as_json ? "{\"time\":\"" : "");
    add_time(&line);
    buf_printf(&line, as_json ? "\",\"level\":\"%s\",\"event\":\"%s\"" : " %s %s", log_level_names[level],
               event);
    for (size_t i = 0; i < count; i++)
        add_field(&line, &fields[i]);
    buf_add_str(&line, as_json ? "}\n" : "\n");
    write_all(STDERR_FILENO, buf_span(&line));
}

void log_event(enum log_level level, const char *event, const char *format, ...) {
    if (!log_enabled(level))
        return;
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    log_fields(level, event, &(struct log_field){"message", message}, 1);
}
