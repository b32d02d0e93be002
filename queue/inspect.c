#include "queue/inspect.h"

#include "queue/scripts.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    EVENTS_PER_CALL = 1000,
};

int inspect_status(struct conn *conn, int64_t most_runs, struct buf *ret, struct error *err) {
    struct request request = {0};
    script_begin(&request, "status", conn_queue(conn));
    request_add_int(&request, most_runs);
    return script_ask(conn, &request, ret, err);
}

struct memory_state inspect_memory(struct wire_item status) {
    struct wire_item memory = wire_get(status, "memory");
    return (struct memory_state){
        .used = wire_get(memory, "used").integer,
        .max = wire_get(memory, "max").integer,
        .room = wire_get(memory, "room").integer,
        .replies_dropped = wire_get(status, "replies_dropped").integer,
    };
}

static void mark_at(struct stream_mark *mark, const redisReply *entry) {
    snprintf(mark->id, sizeof mark->id, "%s", entry->element[0]->str);
}

int inspect_events_tail(struct conn *conn, int64_t count, struct stream_mark *ret, struct error *err) {
    struct stream_mark mark = {"+"};
    /* Steps back to the entry before the first one wanted, a page at a time so as not to stall Redis. */
    for (int64_t left = count + 1; left > 0; left -= EVENTS_PER_CALL) {
        int64_t page = left < EVENTS_PER_CALL ? left : EVENTS_PER_CALL;
        struct request request = {0};
        request_add_str(&request, "XREVRANGE");
        request_add_key(&request, conn_queue(conn), "events");
        request_addf(&request, "%s%s", left > count ? "" : "(", mark.id);
        request_add_str(&request, "-");
        request_add_str(&request, "COUNT");
        request_add_int(&request, page);
        CLEANUP(answer_free) redisReply *entries = NULL;
        int result = conn_call(conn, &request, &entries, err);
        if (result < 0)
            return result;
        if ((int64_t)entries->elements < page) {
            mark = STREAM_START;
            break;
        }
        mark_at(&mark, entries->element[page - 1]);
    }
    *ret = mark;
    return 0;
}

static void put_event(struct buf *out, const redisReply *entry) {
    const redisReply *fields = entry->element[1];
    wire_put_map(out, 1 + fields->elements / 2);
    wire_put_str(out, "time_ms");
    wire_put_int(out, strtoll(entry->element[0]->str, NULL, 10));
    for (size_t i = 0; i + 1 < fields->elements; i += 2) {
        struct span key = answer_span(fields->element[i]), value = answer_span(fields->element[i + 1]);
        wire_put_text(out, key);
        if (!span_is(key, "iteration") && !span_is(key, "attempt") && !span_is(key, "line"))
            wire_put_text(out, value);
        else if (value.len > 0)
            wire_put_int(out, strtoll(fields->element[i + 1]->str, NULL, 10));
        else
            wire_put_nil(out);
    }
}

int inspect_events(struct conn *conn, struct stream_mark *mark, int wait_ms, struct buf *ret,
                   struct error *err) {
    struct request request = {.block_ms = wait_ms};
    request_add_str(&request, "XREAD");
    request_add_str(&request, "COUNT");
    request_add_int(&request, EVENTS_PER_CALL);
    if (wait_ms > 0) {
        request_add_str(&request, "BLOCK");
        request_add_int(&request, wait_ms);
    }
    request_add_str(&request, "STREAMS");
    request_add_key(&request, conn_queue(conn), "events");
    request_add_str(&request, mark->id);
    CLEANUP(answer_free) redisReply *streams = NULL;
    int result = conn_call(conn, &request, &streams, err);
    if (result < 0)
        return result;

    const redisReply *entries = streams->elements > 0 ? streams->element[0]->element[1] : streams;
    ret->len = 0;
    wire_put_array(ret, entries->elements);
    for (size_t i = 0; i < entries->elements; i++) {
        put_event(ret, entries->element[i]);
        mark_at(mark, entries->element[i]);
    }
    return 0;
}
