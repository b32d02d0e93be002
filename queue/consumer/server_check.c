/* The settings of Redis that the queue's promise rests on. An ACL or a hosted service may refuse to show
 * them. */
#include "queue/consumer/parts.h"

#include "base/log.h"

static void on_memory(void *context, int result, const redisReply *info, const char *why) {
    struct span policy = result == 0 ? answer_info(info, "\nmaxmemory_policy:") : (struct span){0};
    if (result == -EREMOTE)
        log_event(LOG_INFO, "redis.unchecked", "cannot check that maxmemory-policy is noeviction: %s", why);
    if (policy.data && !span_is(policy, "noeviction"))
        log_event(
            LOG_WARNING, "redis.eviction",
            "JOBS CAN BE LOST: Redis's maxmemory-policy is %.*s, so when it is full it deletes jobs, frames "
            "or replies. Set maxmemory-policy to noeviction.",
            SPAN_ARGS(policy));
}

static void on_fsync(void *context, int result, const redisReply *setting, const char *why) {
    if (result == 0 && setting->elements == 2 && !span_is(answer_span(setting->element[1]), "always"))
        log_event(
            LOG_INFO, "redis.persistence",
            "Redis's appendfsync is %.*s: a crash of its host loses the last jobs and replies that it took",
            SPAN_ARGS(answer_span(setting->element[1])));
}

static void on_truncation(void *context, int result, const redisReply *setting, const char *why) {
    if (result == 0 && setting->elements == 2 && span_is(answer_span(setting->element[1]), "yes"))
        log_event(
            LOG_INFO, "redis.persistence",
            "Redis's aof-load-truncated is yes: a crash in the middle of a write can later repeat a reply. "
            "Set it to no, and run redis-check-aof --fix before Redis starts");
}

static void ask_setting(struct link *link, const char *name, link_callback *done) {
    struct request request = {0};
    request_add_str(&request, "CONFIG");
    request_add_str(&request, "GET");
    request_add_str(&request, name);
    link_send(link, &request, done, NULL);
}

static void on_persistence(void *link, int result, const redisReply *info, const char *why) {
    struct span enabled = result == 0 ? answer_info(info, "\naof_enabled:") : (struct span){0};
    if (span_is(enabled, "0")) {
        log_event(
            LOG_INFO, "redis.persistence",
            "Redis's appendonly is off: a crash of Redis loses the jobs and replies since its last snapshot");
    } else if (enabled.data) {
        ask_setting(link, "appendfsync", on_fsync);
        ask_setting(link, "aof-load-truncated", on_truncation);
    }
}

static void ask_info(struct link *link, const char *section, link_callback *done) {
    struct request request = {0};
    request_add_str(&request, "INFO");
    request_add_str(&request, section);
    link_send(link, &request, done, link);
}

void server_check(struct link *link) {
    ask_info(link, "memory", on_memory);
    ask_info(link, "persistence", on_persistence);
}
