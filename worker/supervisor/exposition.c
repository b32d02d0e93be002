#include "worker/supervisor/exposition.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const double bounds_s[HISTOGRAM_BOUNDS] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                                  1,     2.5,    5,     10,   30,    60,   120, 300};

static void begin(struct exposition *page, const char *name, const char *type, const char *help) {
    page->name = name;
    buf_printf(page->out, "# HELP paddock_%s %s\n# TYPE paddock_%s %s\n", name, help, name, type);
}

static void add_line(struct exposition *page, const char *suffix, const char *labels, double value) {
    buf_printf(page->out, "paddock_%s%s{queue=\"%s\"%s} %.15g\n", page->name, suffix, page->queue, labels,
               value);
}

void expose_begin(struct exposition *page, const char *name, const char *help) {
    const char *last_word = strrchr(name, '_');
    begin(page, name, last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge", help);
}

void expose_sample(struct exposition *page, double value, const char *labels, ...) {
    char text[256];
    va_list args;
    va_start(args, labels);
    vsnprintf(text, sizeof text, labels, args);
    va_end(args);
    add_line(page, "", text, value);
}

void expose(struct exposition *page, const char *name, const char *help, double value) {
    expose_begin(page, name, help);
    add_line(page, "", "", value);
}

void histogram_add(struct histogram *histogram, double ms) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && ms / 1000 > bounds_s[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_s += ms / 1000;
}

void expose_histogram(struct exposition *page, const char *name, const char *help,
                      const struct histogram *histogram) {
    begin(page, name, "histogram", help);
    double count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        char label[32] = ",le=\"+Inf\"";
        if (i < HISTOGRAM_BOUNDS)
            snprintf(label, sizeof label, ",le=\"%g\"", bounds_s[i]);
        count += (double)histogram->counts[i];
        add_line(page, "_bucket", label, count);
    }
    add_line(page, "_sum", "", histogram->sum_s);
    add_line(page, "_count", "", count);
}

void expose_queue(struct exposition *page, int64_t depth, int64_t running, int64_t oldest_wait_ms,
                  int64_t dead_letters) {
    expose(page, "queue_depth", "Jobs of the whole queue that have not started.", (double)depth);
    expose(page, "queue_running", "Jobs of the whole queue that are running.", (double)running);
    expose(page, "queue_oldest_wait_seconds", "How long the oldest job that has not started has waited.",
           (double)oldest_wait_ms / 1000);
    expose(page, "queue_dead_letters", "Dead letters that the queue holds.", (double)dead_letters);
}

void expose_memory(struct exposition *page, struct memory_state memory) {
    expose(page, "queue_replies_dropped_total",
           "Replies of the whole queue that lost their bulk to a full Redis.",
           (double)memory.replies_dropped);
    if (memory.used > 0)
        expose(page, "redis_used_bytes", "The memory that Redis holds against its maxmemory.",
               (double)memory.used);
    if (memory.max > 0) {
        expose(page, "redis_max_bytes", "Redis's maxmemory.", (double)memory.max);
        expose(page, "redis_room_bytes", "What large replies may still take of Redis's memory.",
               (double)memory.room);
    }
}
