#include "queue/redis/request.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A request starts with the count of its arguments, which is known only at the end. Room is left for that
 * head in front of the arguments, so that the whole request goes out in one write and is never copied. */
enum {
    HEAD_ROOM = 96
};

static void leave_room(struct request *request) {
    if (request->arguments.len > 0)
        return;
    buf_reserve(&request->arguments, HEAD_ROOM);
    request->arguments.len = HEAD_ROOM;
}

void request_script(struct request *request, const struct script *script) {
    request->script = script;
}

void request_add(struct request *request, struct span argument) {
    enum {
        FRAMING = 32
    };
    leave_room(request);
    struct buf *out = &request->arguments;
    out->len +=
        (size_t)snprintf((char *)buf_reserve(out, FRAMING + argument.len), FRAMING, "$%zu\r\n", argument.len);
    buf_add_span(out, argument);
    buf_add(out, "\r\n", 2);
    request->count++;
}

void request_add_str(struct request *request, const char *argument) {
    request_add(request, span_of(argument));
}

void request_add_int(struct request *request, int64_t argument) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, argument);
    request_add_str(request, digits);
}

void request_addf(struct request *request, const char *format, ...) {
    CLEANUP(free_pointer) char *text = NULL;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&text, format, args);
    va_end(args);
    if (len < 0)
        abort(); /* out of memory: see base/alloc.h */
    request_add(request, span_at(text, (size_t)len));
}

void request_free(struct request *request) {
    buf_free(&request->arguments);
    *request = (struct request){0};
}

struct span request_bytes(struct request *request) {
    char head[HEAD_ROOM];
    int len = request->script ? snprintf(head, sizeof head, "*%zu\r\n$7\r\nEVALSHA\r\n$40\r\n%.40s\r\n",
                                         request->count + 2, request->script->sha)
                              : snprintf(head, sizeof head, "*%zu\r\n", request->count);
    leave_room(request);
    size_t start = HEAD_ROOM - (size_t)len;
    memcpy(request->arguments.data + start, head, (size_t)len);
    return span_at(request->arguments.data + start, request->arguments.len - start);
}

bool request_needs_script(struct request *request, const redisReply *answer) {
    if (!request->script || !answer_has_code(answer, "NOSCRIPT"))
        return false;
    struct request whole = {.count = request->count, .block_ms = request->block_ms};
    request_add_str(&whole, "EVAL");
    request_add(&whole, request->script->source);
    buf_add(&whole.arguments, request->arguments.data + HEAD_ROOM, request->arguments.len - HEAD_ROOM);
    request_free(request);
    *request = whole;
    return true;
}
