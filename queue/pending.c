#include "queue/pending.h"

#include "base/text.h"
#include "queue/scripts.h"

enum {
    MOST_LIVE_ENTRIES = 200,
};

int pending_list(struct conn *conn, const char *run, const char *id, struct buf *ret, struct error *err) {
    struct request request = {0};
    script_begin(&request, "pending", conn_queue(conn));
    request_add_str(&request, nonempty_or(run, ""));
    request_add_str(&request, nonempty_or(id, ""));
    return script_ask(conn, &request, ret, err);
}

int pending_message(struct conn *conn, const char *run, const char *id, struct buf *ret, struct error *err) {
    CLEANUP(free_pointer) char *key = xasprintf("job:%s:%s", run, id);
    struct request request = {0};
    request_add_str(&request, "HGET");
    request_add_key(&request, conn_queue(conn), key);
    request_add_str(&request, "message");
    return script_ask(conn, &request, ret, err);
}

int pending_live_text(struct conn *conn, const char *run, const char *id, const char *mark, struct buf *ret,
                      struct error *err) {
    CLEANUP(free_pointer) char *key = xasprintf("live:%s:%s", run, id);
    struct request request = {0};
    request_add_str(&request, "XREVRANGE");
    request_add_key(&request, conn_queue(conn), key);
    request_add_str(&request, "+");
    request_addf(&request, "(%s", mark);
    request_add_str(&request, "COUNT");
    request_add_int(&request, MOST_LIVE_ENTRIES);
    CLEANUP(answer_free) redisReply *entries = NULL;
    int result = conn_call(conn, &request, &entries, err);
    if (result < 0)
        return result;
    ret->len = 0;
    wire_put_array(ret, entries->elements);
    for (size_t i = entries->elements; i-- > 0;) {
        const redisReply *entry = entries->element[i], *fields = entry->element[1];
        wire_put_map(ret, 1 + fields->elements / 2);
        wire_put_str(ret, "mark");
        wire_put_text(ret, answer_span(entry->element[0]));
        for (size_t field = 0; field < fields->elements; field++)
            wire_put_text(ret, answer_span(fields->element[field]));
    }
    return 0;
}
