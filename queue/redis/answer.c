#include "queue/redis/answer.h"

#include <string.h>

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

bool answer_has_code(const redisReply *answer, const char *code) {
    return answer->type == REDIS_REPLY_ERROR &&
           span_is(span_at(answer->str, strcspn(answer->str, " ")), code);
}

bool answer_is_slot_moving(const redisReply *answer) {
    return answer_has_code(answer, "ASK") || answer_has_code(answer, "TRYAGAIN");
}

/* The other errors that are about the server's state, not about the command, and so will pass. Inside a
 * script they keep their codes, but for a Cluster's. The queue's scripts give those the code TRYAGAIN. */
static const char *const temporary_codes[] = {
    "MOVED",   "CLUSTERDOWN", "READONLY", "MASTERDOWN", "LOADING", "BUSY",
    "MISCONF", "NOREPLICAS",  "NOAUTH",   "UNBLOCKED", /* The primary became a replica during a blocking
                                                          command. */
};

static bool is_temporary(const redisReply *answer) {
    for (size_t i = 0; i < COUNT_OF(temporary_codes); i++)
        if (answer_has_code(answer, temporary_codes[i]))
            return true;
    return false;
}

int answer_check(const redisReply *answer, struct error *err) {
    if (answer->type != REDIS_REPLY_ERROR)
        return 0;
    if (answer_has_code(answer, "OOM"))
        return fail(err, ENOSPC, "Redis is out of memory: %s", answer->str);
    if (answer_is_slot_moving(answer))
        return fail(err, ENOTCONN, "the queue's Cluster slot is being moved: %s", answer->str);
    return fail(err, is_temporary(answer) ? ENOTCONN : EREMOTE, "Redis answered: %s", answer->str);
}
