#include "queue/redis/request.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The head holds the count of arguments, so it is written last. Room left for it in front of them lets the
 * whole request go out in one write, with no second copy. */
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
    if (!request->script || !answer_is_error(answer, "NOSCRIPT"))
        return false;
    struct request whole = {.count = request->count, .block_ms = request->block_ms};
    request_add_str(&whole, "EVAL");
    request_add(&whole, request->script->source);
    buf_add(&whole.arguments, request->arguments.data + HEAD_ROOM, request->arguments.len - HEAD_ROOM);
    request_free(request);
    *request = whole;
    return true;
}

void answer_free(redisReply **answer) {
    if (*answer)
        freeReplyObject(*answer);
    *answer = NULL;
}

struct span answer_span(const redisReply *answer) {
    bool has_bytes = answer && (answer->type == REDIS_REPLY_STRING || answer->type == REDIS_REPLY_STATUS ||
                                answer->type == REDIS_REPLY_ERROR);
    return has_bytes ? span_at(answer->str, answer->len) : (struct span){0};
}

struct span answer_info(const redisReply *info, const char *line_start) {
    const char *found = answer_span(info).data ? strstr(info->str, line_start) : NULL;
    if (!found)
        return (struct span){0};
    found += strlen(line_start);
    return span_at(found, strcspn(found, "\r\n"));
}

bool answer_is_error(const redisReply *answer, const char *words) {
    return answer->type == REDIS_REPLY_ERROR && strncmp(answer->str, words, strlen(words)) == 0;
}

/* Errors about the server's state, rather than about the command. */
static const char *const passing_errors[] = {
    "MOVED ",
    "ASK ",
    "TRYAGAIN",
    "CLUSTERDOWN",
    "READONLY",
    "MASTERDOWN",
    "UNBLOCKED", /* a primary was demoted under a blocking command */
    "LOADING",
    "BUSY ",
    "MISCONF",
    "NOREPLICAS",
    "NOAUTH",
    "ERR Script attempted to access a non local key", /* the queue's slot is moving */
    "ERR Script attempted to access a key while the cluster is down",
    "ERR Script attempted to execute a write command while the cluster is down",
};

int answer_check(const redisReply *answer, struct error *err) {
    if (answer->type != REDIS_REPLY_ERROR)
        return 0;
    if (answer_is_error(answer, "OOM"))
        return fail(err, ENOSPC, "Redis is out of memory: %s", answer->str);
    int code = EREMOTE;
    for (size_t i = 0; i < COUNT_OF(passing_errors); i++)
        if (answer_is_error(answer, passing_errors[i]))
            code = ENOTCONN;
    return fail(err, code, "Redis answered: %s", answer->str);
}
