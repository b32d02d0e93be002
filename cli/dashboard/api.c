#include "cli/dashboard/api.h"

#include "base/text.h"
#include "cli/render/json.h"
#include "queue/dead.h"
#include "queue/inspect.h"
#include "queue/pending.h"
#include "queue/recent.h"
#include "schemas/job.h"
#include "schemas/reply.h"
#include "worker/supervisor/exposition.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RUNS = 200,
    MOST_RECENT = 10000,
    MOST_LETTERS = 1000,
};

int api_number(const struct http_call *call, const char *name, int64_t most, int64_t *ret,
               struct error *err) {
    char *end;
    int64_t number = strtoll(nonempty_or(http_query(call, name), "0"), &end, 10);
    if (*end || number < 1 || number > most)
        return fail(err, EINVAL, "`%s` must be a whole number from 1 to %" PRId64, name, most);
    *ret = number;
    return 0;
}

int api_optional_number(const struct http_call *call, const char *name, int64_t most, int64_t *ret,
                        struct error *err) {
    return http_query(call, name) ? api_number(call, name, most, ret, err) : 0;
}

int api_name(const struct http_call *call, const char *name, const char **ret, struct error *err) {
    const char *text = http_query(call, name);
    if (!job_name_is_valid(span_of(text)))
        return fail(err, EINVAL, "`%s` must be " JOB_NAME_RULE, name);
    *ret = text;
    return 0;
}

int api_mark(const struct http_call *call, const char *name, const char **ret, struct error *err) {
    const char *mark = nonempty_or(http_query(call, name), "0-0");
    if (!recent_mark_is_valid(mark))
        return fail(err, EINVAL, "`%s` must be the id of a stream's entry", name);
    *ret = mark;
    return 0;
}

int api_send(struct http_call *call, const struct buf *packed, struct error *err) {
    call->type = "application/json";
    if (!json_add_plain(&call->body, wire_read(buf_span(packed))))
        return fail(err, EBADMSG, "Redis holds a record that paddock did not write");
    return 0;
}

static int put_letters(struct conn *conn, const char *run, int64_t most, struct buf *out, struct error *err) {
    CLEANUP(dead_page_free) struct dead_page dead = {0};
    int result = dead_list(conn, &(struct dead_filter){.run = run}, (size_t)most, &dead, err);
    wire_put_array(out, dead.count);
    buf_add_span(out, buf_span(&dead.letters));
    return result;
}

/* The pending jobs are read before the ended ones, so that a job which ends in between is not left out. */
int api_overview(struct conn *conn, struct http_call *call, struct error *err) {
    CLEANUP(buf_free) struct buf status = {0};
    CLEANUP(buf_free) struct buf pending = {0};
    CLEANUP(buf_free) struct buf recent = {0};
    const char *after = NULL, *run = NULL;
    int64_t letters = 0;
    if (api_mark(call, "after", &after, err) < 0 ||
        api_number(call, "letters", MOST_LETTERS, &letters, err) < 0 ||
        (http_query(call, "run") && api_name(call, "run", &run, err) < 0))
        return -EINVAL;
    int result = inspect_status(conn, MOST_RUNS, &status, err);
    if (result == 0)
        result = pending_list(conn, run, NULL, &pending, err);
    if (result == 0)
        result = recent_jobs(conn, after, MOST_RECENT, &recent, err);
    if (result < 0)
        return result;

    CLEANUP(buf_free) struct buf answer = {0};
    wire_put_map(&answer, 4);
    wire_put_str(&answer, "status");
    wire_put_packed(&answer, buf_span(&status));
    wire_put_str(&answer, "pending");
    wire_put_packed(&answer, buf_span(&pending));
    wire_put_str(&answer, "recent");
    wire_put_packed(&answer, buf_span(&recent));
    wire_put_str(&answer, "letters");
    result = put_letters(conn, NULL, letters, &answer, err);
    return result < 0 ? result : api_send(call, &answer, err);
}

int api_letters(struct conn *conn, struct http_call *call, struct error *err) {
    const char *run = NULL;
    int64_t most = 0;
    if (api_number(call, "most", MOST_LETTERS, &most, err) < 0 ||
        (http_query(call, "run") && api_name(call, "run", &run, err) < 0))
        return -EINVAL;
    CLEANUP(buf_free) struct buf answer = {0};
    int result = put_letters(conn, run, most, &answer, err);
    return result < 0 ? result : api_send(call, &answer, err);
}

/* As a person types them: "wall_s = 60, memory_mb=4096". */
static int parse_limits(const char *typed, struct limits *limits, struct error *err) {
    CLEANUP(buf_free) struct buf tight = {0};
    for (const char *at = typed; *at; at++) {
        bool is_by_equals = at[strspn(at, " ")] == '=' || (tight.len > 0 && tight.data[tight.len - 1] == '=');
        if (*at != ' ' || !is_by_equals)
            buf_add(&tight, at, 1);
    }
    char *rest = (char *)buf_str(&tight);
    for (char *setting; (setting = strsep(&rest, ", "));)
        if (*setting && limits_parse_setting(setting, limits, err) < 0)
            return -EINVAL;
    return 0;
}

int api_replay(struct conn *conn, struct http_call *call, struct error *err) {
    struct limits changed = {0};
    int64_t entry = 0, died_ms = 0;
    if (api_number(call, "entry", INT64_MAX, &entry, err) < 0 ||
        api_optional_number(call, "died_ms", INT64_MAX, &died_ms, err) < 0 ||
        parse_limits(nonempty_or(http_query(call, "limit"), ""), &changed, err) < 0)
        return -EINVAL;
    CLEANUP(buf_free) struct buf answer = {0};
    int result = dead_replay(conn, entry, died_ms, &changed, &answer, err);
    return result < 0 ? result : api_send(call, &answer, err);
}

int api_metrics(struct conn *conn, struct http_call *call, struct error *err) {
    CLEANUP(buf_free) struct buf packed = {0};
    int result = inspect_status(conn, 0, &packed, err);
    if (result < 0)
        return result;
    struct wire_item status = wire_read(buf_span(&packed));
    struct exposition page = {&call->body, conn_queue(conn)};
    call->type = EXPOSITION_TYPE;
    expose_queue(&page, wire_get(status, "unread").integer + wire_get(status, "waiting").integer,
                 wire_get(status, "running").integer, wire_get(status, "oldest_wait_ms").integer,
                 wire_get(status, "dead_letters").integer);
    expose_memory(&page, inspect_memory(status));
    expose(&page, "queue_workers", "Workers that are alive.", wire_get(status, "workers").count);
    expose(&page, "queue_slots", "The slots of all those workers.", wire_get(status, "slots").real);
    expose_begin(&page, "queue_jobs_total", "Jobs of the whole queue that have ended, by status.");
    for (size_t i = 0; i < STATUS_COUNT; i++)
        expose_sample(&page, wire_get(wire_get(status, "ended"), status_names[i]).real, ",status=\"%s\"",
                      status_names[i]);
    return 0;
}
