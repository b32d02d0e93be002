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

/* An error that is about the server's state, not about the command, and so will pass. */
struct temporary_error {
    const char *code;
    const char *words; /* or NULL, where the code is enough */
    bool slot_moving;
};

/* A Cluster's errors lose their codes inside a script, and come out as ERR. Only those are told by their
 * words, and by the part that Redis and Valkey share. tests/common_cases.json has each server's whole text.
 */
static const struct temporary_error temporary_errors[] = {
    {"ASK", .slot_moving = true},
    {"TRYAGAIN", .slot_moving = true},
    {"ERR", "a non local key", .slot_moving = true},
    {"ERR", "during rehashing of the slot", .slot_moving = true},
    {"ERR", "a slot being trimmed", .slot_moving = true},
    {"MOVED"},
    {"CLUSTERDOWN"},
    {"ERR", "while the cluster is down"},
    {"ERR", "a slot not served"},
    {"READONLY"},
    {"MASTERDOWN"},
    {"ERR", "on a stale replica"},
    {"UNBLOCKED"}, /* The primary became a replica during a blocking command. */
    {"LOADING"},
    {"BUSY"},
    {"MISCONF"},
    {"NOREPLICAS"},
    {"NOAUTH"},
    {"ERR", "max number of clients"},
};

static const struct temporary_error *find_temporary(const redisReply *answer) {
    for (size_t i = 0; i < COUNT_OF(temporary_errors); i++) {
        const struct temporary_error *known = &temporary_errors[i];
        if (answer_has_code(answer, known->code) && (!known->words || strstr(answer->str, known->words)))
            return known;
    }
    return NULL;
}

bool answer_is_slot_moving(const redisReply *answer) {
    const struct temporary_error *found = find_temporary(answer);
    return found && found->slot_moving;
}

int answer_check(const redisReply *answer, struct error *err) {
    if (answer->type != REDIS_REPLY_ERROR)
        return 0;
    if (answer_has_code(answer, "OOM"))
        return fail(err, ENOSPC, "Redis is out of memory: %s", answer->str);
    if (answer_is_slot_moving(answer))
        return fail(err, ENOTCONN, "the queue's Cluster slot is being moved: %s", answer->str);
    return fail(err, find_temporary(answer) ? ENOTCONN : EREMOTE, "Redis answered: %s", answer->str);
}
