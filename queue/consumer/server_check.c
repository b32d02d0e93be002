/* Logs the settings of Redis under which a job can be lost or answered twice. An ACL or a hosted service may
 * refuse to show them. */
#include "queue/consumer/server_check.h"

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

/* A setting of the append-only file, and what can go wrong while it has another value than the safe one. */
struct setting {
    const char *name, *safe_value, *risk;
};

static struct setting append_only_settings[] = {
    {"appendfsync", "always", "a crash of its host loses the last jobs and replies that it took"},
    {"aof-load-truncated", "no",
     "a crash in the middle of a write can later repeat a reply. Set it to no, and run redis-check-aof --fix "
     "before Redis starts"},
};

static void on_setting(void *context, int result, const redisReply *answer, const char *why) {
    const struct setting *setting = context;
    if (result < 0 || answer->elements != 2)
        return;
    struct span value = answer_span(answer->element[1]);
    if (!span_is(value, setting->safe_value))
        log_event(LOG_INFO, "redis.persistence", "Redis's %s is %.*s: %s", setting->name, SPAN_ARGS(value),
                  setting->risk);
}

static void ask_setting(struct link *link, struct setting *setting) {
    struct request request = {0};
    request_add_str(&request, "CONFIG");
    request_add_str(&request, "GET");
    request_add_str(&request, setting->name);
    link_send(link, &request, on_setting, setting);
}

static void on_persistence(void *link, int result, const redisReply *info, const char *why) {
    struct span enabled = result == 0 ? answer_info(info, "\naof_enabled:") : (struct span){0};
    if (span_is(enabled, "0")) {
        log_event(
            LOG_INFO, "redis.persistence",
            "Redis's appendonly is off: a crash of Redis loses the jobs and replies since its last snapshot");
    } else if (enabled.data) {
        for (size_t i = 0; i < COUNT_OF(append_only_settings); i++)
            ask_setting(link, &append_only_settings[i]);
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
