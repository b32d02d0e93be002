/* Bytes: a `span` borrows them, a `buf` owns them and grows. Both start as {0}. */
#pragma once

#include "base/alloc.h"

#include <stdbool.h>
#include <stdint.h>

struct span {
    const uint8_t *data; /* NULL where the thing is absent */
    size_t len;
};

struct buf {
    uint8_t *data;
    size_t len;
    size_t cap;
};

/* For printf's "%.*s". */
#define SPAN_ARGS(span) (int)(span).len, ((span).data ? (const char *)(span).data : "")

struct span span_of(const char *text); /* NULL gives an absent span */
struct span span_at(const void *data, size_t len);
bool span_is(struct span span, const char *text);
bool span_equal(struct span a, struct span b);
char *span_dup(struct span span); /* a NUL-terminated copy, to be freed */

/* Makes room for `more` bytes and returns where they go. The caller then adds to `len`. */
uint8_t *buf_reserve(struct buf *buf, size_t more) __attribute__((returns_nonnull));
void buf_add(struct buf *buf, const void *data, size_t len);
void buf_add_span(struct buf *buf, struct span span);
void buf_add_str(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buf_drop_front(struct buf *buf, size_t len);
struct span buf_span(const struct buf *buf);
const char *buf_str(struct buf *buf); /* adds a NUL that `len` does not count */
struct buf buf_take(struct buf *buf); /* moves the bytes out, and leaves `buf` empty */
void buf_free(struct buf *buf);
