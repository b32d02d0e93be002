/* Writing metrics in Prometheus's text format. Every name gets "paddock_", and every sample the label
 * `queue`.
 *
 * Label values are not escaped: all come from alphabets that need none. */
#pragma once

#include "base/buf.h"
#include "queue/inspect.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct exposition {
    struct buf *out;
    const char *queue;
    const char *name; /* of the metric that was begun last */
};

/* A name that ends in "_total" is a counter's, and any other a gauge's. */
void expose_begin(struct exposition *page, const char *name, const char *help);

/* `labels` gives further ones, each after a comma. */
void expose_sample(struct exposition *page, double value, const char *labels, ...) PRINTF_LIKE(3, 4);

/* A metric of one sample. */
void expose(struct exposition *page, const char *name, const char *help, double value);

enum {
    HISTOGRAM_BOUNDS = 17,
};

/* Of durations. Starts as {0}. */
struct histogram {
    uint64_t counts[HISTOGRAM_BOUNDS + 1];
    double sum_s;
};

void histogram_add(struct histogram *histogram, double ms);
void expose_histogram(struct exposition *page, const char *name, const char *help,
                      const struct histogram *histogram);

/* What workers and the dashboard both report of the whole queue. */
void expose_queue(struct exposition *page, int64_t depth, int64_t running, int64_t oldest_wait_ms,
                  int64_t dead_letters);
void expose_memory(struct exposition *page, struct memory_state memory);
