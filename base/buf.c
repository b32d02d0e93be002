#include "base/buf.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LARGE = 4 << 20,
};

struct span span_of(const char *text) {
    return span_at(text, text ? strlen(text) : 0);
}

struct span span_at(const void *data, size_t len) {
    return (struct span){data, len};
}

bool span_is(struct span span, const char *text) {
    return span_equal(span, span_of(text));
}

bool span_equal(struct span a, struct span b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

char *span_dup(struct span span) {
    char *copy = xmalloc(span.len + 1);
    if (span.len > 0)
        memcpy(copy, span.data, span.len);
    copy[span.len] = '\0';
    return copy;
}

/* Filling small pages takes longer in faults than in copying. */
static void prefer_huge_pages(const struct buf *buf) {
    size_t offset = (uintptr_t)buf->data % (size_t)getpagesize();
    madvise(buf->data - offset, offset + malloc_usable_size(buf->data), MADV_HUGEPAGE);
}

uint8_t *buf_reserve(struct buf *buf, size_t more) {
    if (!buf->data || more > buf->cap - buf->len) {
        size_t needed = buf->len + more;
        size_t doubled = buf->cap ? buf->cap * 2 : 256;
        buf->cap = needed > doubled ? needed : doubled;
        buf->data = xrealloc(buf->data, buf->cap);
        if (buf->cap >= LARGE)
            prefer_huge_pages(buf);
    }
    return buf->data + buf->len;
}

void buf_add(struct buf *buf, const void *data, size_t len) {
    if (len == 0)
        return;
    memcpy(buf_reserve(buf, len), data, len);
    buf->len += len;
}

void buf_add_span(struct buf *buf, struct span span) {
    buf_add(buf, span.data, span.len);
}

void buf_add_str(struct buf *buf, const char *text) {
    buf_add(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (len <= 0)
        return;
    va_start(args, format);
    vsnprintf((char *)buf_reserve(buf, (size_t)len + 1), (size_t)len + 1, format, args);
    va_end(args);
    buf->len += (size_t)len;
}

void buf_drop_front(struct buf *buf, size_t len) {
    if (len == 0)
        return;
    buf->len -= len;
    memmove(buf->data, buf->data + len, buf->len);
}

struct span buf_span(const struct buf *buf) {
    return span_at(buf->data, buf->len);
}

const char *buf_str(struct buf *buf) {
    *buf_reserve(buf, 1) = '\0';
    return (const char *)buf->data;
}

struct buf buf_take(struct buf *buf) {
    struct buf taken = *buf;
    *buf = (struct buf){0};
    return taken;
}

void buf_free(struct buf *buf) {
    free(buf->data);
    *buf = (struct buf){0};
}
