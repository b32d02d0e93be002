#include "queue/dead.h"

#include "queue/scripts.h"

#include <inttypes.h>

enum {
    PURGE_BATCH = 200,
};

void dead_page_free(struct dead_page *page) {
    buf_free(&page->letters);
    *page = (struct dead_page){0};
}

int dead_list(struct conn *conn, const struct dead_filter *filter, size_t most, struct dead_page *ret,
              struct error *err) {
    CLEANUP(buf_free) struct buf answer = {0};
    struct dead_page page = {.next_below = filter->below_entry};
    do {
        struct request request = {0};
        script_begin(&request, "dead_list", conn_queue(conn));
        request_add_int(&request, page.next_below);
        request_addf(&request, "%zu", most - page.count);
        request_add_str(&request, filter->id ? filter->id : "");
        request_add_str(&request, filter->run ? filter->run : "");
        request_add_str(&request, filter->status ? filter->status : "");
        request_add_int(&request, filter->least_age_ms);
        request_add_int(&request, filter->greatest_age_ms);
        int result = script_ask(conn, &request, &answer, err);
        if (result < 0) {
            dead_page_free(&page);
            return result;
        }
        struct wire_item part = wire_read(buf_span(&answer)), letters = wire_get(part, "letters");
        buf_add_span(&page.letters, letters.body);
        page.count += letters.count;
        page.next_below = wire_get(part, "next").integer;
        page.total = wire_get(part, "total").integer;
        page.dropped = wire_get(part, "dropped").integer;
    } while (page.next_below > 0 && page.count < most);
    *ret = page;
    return 0;
}

static int no_such_entry(int64_t entry, struct error *err) {
    return fail(err, ENOENT, "there is no dead letter @%" PRId64, entry);
}

int dead_show(struct conn *conn, int64_t entry, struct buf *ret, struct error *err) {
    struct request request = {0};
    script_begin(&request, "dead_show", conn_queue(conn));
    request_add_int(&request, entry);
    int result = script_ask(conn, &request, ret, err);
    if (result == 0 && wire_read(buf_span(ret)).type != WIRE_MAP)
        return no_such_entry(entry, err);
    return result;
}

static int read_entry(struct conn *conn, const char *command, const char *kind, int64_t entry,
                      const char *part, redisReply **ret, struct error *err) {
    CLEANUP(free_pointer) char *suffix = xasprintf("%s:%" PRId64, kind, entry);
    struct request request = {0};
    request_add_str(&request, command);
    request_add_key(&request, conn_queue(conn), suffix);
    request_add_str(&request, part);
    return conn_call(conn, &request, ret, err);
}

/* With plain commands, since a message may be far too large to pass through Lua. */
int dead_message(struct conn *conn, int64_t entry, struct buf *ret, struct error *err) {
    CLEANUP(answer_free) redisReply *message = NULL;
    int result = read_entry(conn, "LINDEX", "dead-message", entry, "0", &message, err);
    if (result == 0 && !answer_span(message).data) {
        answer_free(&message);
        result = read_entry(conn, "HGET", "dead", entry, "message", &message, err);
    }
    if (result < 0)
        return result;
    if (!answer_span(message).data)
        return no_such_entry(entry, err);
    ret->len = 0;
    buf_add_span(ret, answer_span(message));
    return 0;
}

int dead_replay(struct conn *conn, int64_t entry, int64_t died_ms, const struct limits *changed,
                struct buf *ret, struct error *err) {
    CLEANUP(buf_free) struct buf limits = {0};
    limits_put(&limits, changed);
    struct request request = {0};
    script_begin(&request, "dead_replay", conn_queue(conn));
    request_add_int(&request, entry);
    request_add(&request, buf_span(&limits));
    request_add_int(&request, died_ms);
    int result = script_ask(conn, &request, ret, err);
    if (result < 0)
        return result;
    struct span refused = wire_get_str(wire_read(buf_span(ret)), "refused");
    return refused.data ? fail(err, EINVAL, "%.*s", SPAN_ARGS(refused)) : 0;
}

int dead_purge(struct conn *conn, const int64_t *entries, size_t count, int64_t *ret_purged,
               struct error *err) {
    CLEANUP(buf_free) struct buf answer = {0};
    int64_t purged = 0;
    size_t next = 0;
    do {
        struct request request = {0};
        script_begin(&request, "dead_purge", conn_queue(conn));
        for (size_t end = next + PURGE_BATCH; next < end && next < count; next++)
            request_add_int(&request, entries[next]);
        int result = script_ask(conn, &request, &answer, err);
        if (result < 0)
            return result;
        purged += wire_read(buf_span(&answer)).integer;
    } while (next < count);
    *ret_purged = purged;
    return 0;
}
