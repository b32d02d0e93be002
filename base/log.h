/* One line per event on stderr, as text or JSON. Safe on any thread; users' text cannot break a line. */
#pragma once

#include "base/alloc.h"

#include <stdbool.h>

enum log_level {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR,
};

extern const char *const log_level_names[];

struct log_field {
    const char *key;
    const char *value;
};

void log_configure(enum log_level least, bool json);

/* `event` is a fixed name such as "redis.lost"; the message is a sentence. */
void log_event(enum log_level level, const char *event, const char *format, ...) PRINTF_LIKE(3, 4);
void log_fields(enum log_level level, const char *event, const struct log_field *fields, size_t count);
