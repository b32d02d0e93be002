#include "queue/producer.h"

#include "base/clock.h"
#include "queue/scripts.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    REPLY_MAX_DEPTH = 1024,
    PAGE_REPLIES = 32,
    LOOK_AGAIN_US = 10000,
};

static struct request on_key(struct conn *conn, const char *command, const char *suffix) {
    struct request request = {0};
    request_add_str(&request, command);
    request_add_key(&request, conn_queue(conn), suffix);
    return request;
}

static struct request on_mailbox(struct conn *conn, const char *command, const struct mailbox *mailbox) {
    CLEANUP(free_pointer) char *suffix = xasprintf("reply:%s:%" PRId64, mailbox->run, mailbox->iteration);
    return on_key(conn, command, suffix);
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

static int look_up(struct conn *conn, const char *figure, struct error *err) {
    struct request request = {0};
    script_begin(&request, "lookup", conn_queue(conn));
    CLEANUP(buf_free) struct buf answer = {0};
    int result = script_ask(conn, &request, &answer, err);
    return result < 0 ? result : wire_get(wire_read(buf_span(&answer)), figure).integer > 0;
}

int producer_has_worker(struct conn *conn, struct error *err) {
    return look_up(conn, "workers", err);
}

int producer_has_unread(struct conn *conn, struct error *err) {
    return look_up(conn, "unread", err);
}

static bool is_wanted(const struct mailbox *mailbox, struct span reply) {
    return mailbox->is_wanted(mailbox->context, wire_get_str(wire_read(reply), "id"), reply);
}

static int pop_reply(struct conn *conn, const struct mailbox *mailbox, int wait_ms, struct buf *ret,
                     struct error *err) {
    CLEANUP(answer_free) redisReply *answer = NULL;
    struct request request = on_mailbox(conn, "BLPOP", mailbox);
    request_addf(&request, "%.3f", wait_ms / 1000.0);
    request.block_ms = wait_ms;
    int result = conn_call(conn, &request, &answer, err);
    if (result < 0 || answer->type != REDIS_REPLY_ARRAY || answer->elements != 2 ||
        !is_wanted(mailbox, answer_span(answer->element[1])))
        return result;
    buf_add_span(ret, answer_span(answer->element[1]));
    return 1;
}

/* Reads the page of replies that ends `skip` from the key's tail, where ours will be. Gives the page's size.
 */
static int search_page(struct conn *conn, const struct mailbox *mailbox, int64_t skip, struct buf *ret,
                       struct error *err) {
    CLEANUP(answer_free) redisReply *page = NULL;
    struct request request = on_mailbox(conn, "LRANGE", mailbox);
    request_add_int(&request, -skip - PAGE_REPLIES);
    request_add_int(&request, -skip - 1);
    int result = conn_call(conn, &request, &page, err);
    if (result < 0)
        return result;
    for (size_t i = 0; i < page->elements && ret->len == 0; i++)
        if (is_wanted(mailbox, answer_span(page->element[i])))
            buf_add_span(ret, answer_span(page->element[i]));
    return (int)page->elements;
}

static int pick_reply(struct conn *conn, const struct mailbox *mailbox, struct buf *ret, struct error *err) {
    int result = PAGE_REPLIES;
    for (int64_t skip = 0; result == PAGE_REPLIES && ret->len == 0; skip += PAGE_REPLIES)
        result = search_page(conn, mailbox, skip, ret, err);
    if (result < 0 || ret->len == 0)
        return result < 0 ? result : 0;
    struct request request = on_mailbox(conn, "LREM", mailbox);
    request_add_int(&request, -1);
    request_add(&request, buf_span(ret));
    result = conn_call(conn, &request, NULL, err);
    return result < 0 ? result : 1;
}

/* Redis cannot wait for one certain member of a list. So watch the length, and search when that changes. */
static int watch_for_reply(struct conn *conn, const struct mailbox *mailbox, int wait_ms, struct buf *ret,
                           struct error *err) {
    long long searched = 0;
    for (int64_t deadline = now_ms() + wait_ms;; usleep(LOOK_AGAIN_US)) {
        CLEANUP(answer_free) redisReply *length = NULL;
        struct request request = on_mailbox(conn, "LLEN", mailbox);
        int result = conn_call(conn, &request, &length, err);
        if (result < 0)
            return result;
        result = length->integer == searched ? 0 : pick_reply(conn, mailbox, ret, err);
        if (result != 0 || now_ms() >= deadline)
            return result;
        searched = length->integer;
    }
}

int producer_take_reply(struct conn *conn, const struct mailbox *mailbox, int wait_ms, struct buf *ret,
                        struct error *err) {
    ret->len = 0;
    return (mailbox->shared ? watch_for_reply : pop_reply)(conn, mailbox, wait_ms, ret, err);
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
