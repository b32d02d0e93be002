#include "queue/producer.h"

#include "queue/scripts.h"

enum {
    REPLY_MAX_DEPTH = 1024,
};

static struct request on_key(struct conn *conn, const char *command, const char *suffix) {
    struct request request = {0};
    request_add_str(&request, command);
    request_add_key(&request, conn_queue(conn), suffix);
    return request;
}

static int fetch(struct conn *conn, struct request *request, struct buf *out, struct error *err) {
    CLEANUP(answer_free) redisReply *answer = NULL;
    int result = conn_call(conn, request, &answer, err);
    if (result < 0 || answer->type != REDIS_REPLY_STRING)
        return result;
    buf_add_span(out, answer_span(answer));
    return 1;
}

int producer_submit(struct conn *conn, struct span message, struct error *err) {
    struct request request = on_key(conn, "LPUSH", "in");
    request_add(&request, message);
    return conn_call(conn, &request, NULL, err);
}

int producer_has_worker(struct conn *conn, struct error *err) {
    struct request request = {0};
    script_begin(&request, "lookup", conn_queue(conn));
    CLEANUP(buf_free) struct buf answer = {0};
    int result = script_ask(conn, &request, &answer, err);
    return result < 0 ? result : wire_get(wire_read(buf_span(&answer)), "workers").integer > 0;
}

int producer_get_result(struct conn *conn, const char *run, const char *id, struct buf *ret,
                        struct error *err) {
    CLEANUP(free_pointer) char *suffix = xasprintf("result:%s:%s", run, id);
    struct request request = on_key(conn, "GET", suffix);
    ret->len = 0;
    return fetch(conn, &request, ret, err);
}

static int check_reply(struct span bytes, struct error *err) {
    if (wire_check(bytes, REPLY_MAX_DEPTH, err) < 0)
        return fail(err, EREMOTE, "the reply is broken: %s", err->text);
    return wire_open_map(bytes).data ? 0 : fail(err, EREMOTE, "the reply is broken: it is no map");
}

int producer_fetch_more(struct conn *conn, struct wire_item reply, size_t limit, struct buf *ret,
                        struct error *err) {
    CLEANUP(buf_free) struct buf joined = {0};
    struct wire_item key;
    for (struct span rest = wire_get(reply, "more").body; wire_next(&rest, &key);) {
        struct request request = {0};
        request_add_str(&request, "GET");
        request_add(&request, key.body);
        int result = fetch(conn, &request, &joined, err);
        if (result <= 0)
            return result < 0 ? result : fail(err, ENOENT, "it has expired or was deleted");
        if (joined.len > limit)
            return fail(err, EFBIG, "it is larger than %zu MB", limit >> 20);
    }
    buf_free(ret);
    *ret = buf_take(&joined);
    return 0;
}

int producer_complete_reply(struct conn *conn, struct buf *reply, struct error *err) {
    int result = check_reply(buf_span(reply), err);
    struct wire_item inlined = wire_read(buf_span(reply)), keys = wire_get(inlined, "more"), key, value;
    if (result < 0 || keys.type != WIRE_ARRAY)
        return result;
    CLEANUP(buf_free) struct buf joined = {0};
    result = producer_fetch_more(conn, inlined, SIZE_MAX, &joined, err);
    if (result == -ENOENT)
        return fail(err, EREMOTE, "part of the reply has expired, or was deleted");
    if (result == 0)
        result = check_reply(buf_span(&joined), err);
    if (result < 0)
        return result;

    struct wire_item more = wire_read(buf_span(&joined));
    CLEANUP(buf_free) struct buf kept = {0};
    size_t count = more.count;
    for (struct span rest = inlined.body; wire_next_pair(&rest, &key, &value);) {
        CLEANUP(free_pointer) char *name = span_dup(key.body);
        if (span_is(key.body, "more") || wire_get(more, name).raw.data)
            continue;
        buf_add(&kept, key.raw.data, key.raw.len + value.raw.len);
        count++;
    }
    reply->len = 0;
    wire_put_map(reply, count);
    buf_add_span(reply, buf_span(&kept));
    buf_add_span(reply, more.body);
    return 0;
}
