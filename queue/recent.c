#include "queue/recent.h"

#include "queue/scripts.h"

#include <string.h>

enum {
    MOST_DIGITS = 19,
};

bool recent_mark_is_valid(const char *mark) {
    size_t time = strspn(mark, "0123456789");
    size_t count = mark[time] == '-' ? strspn(mark + time + 1, "0123456789") : 0;
    return time > 0 && time <= MOST_DIGITS && count > 0 && count <= MOST_DIGITS && !mark[time + 1 + count];
}

/* Newest first. */
static int read_range(struct conn *conn, const char *stream, const char *newest, const char *oldest,
                      int64_t most, redisReply **ret, struct error *err) {
    struct request request = {0};
    request_add_str(&request, "XREVRANGE");
    request_add_key(&request, conn_queue(conn), stream);
    request_add_str(&request, newest);
    request_add_str(&request, oldest);
    request_add_str(&request, "COUNT");
    request_add_int(&request, most);
    return conn_call(conn, &request, ret, err);
}

/* An entry is its id and its fields, and ours have one field. */
static struct span value_of(const redisReply *entry) {
    return answer_span(entry->element[1]->element[1]);
}

int recent_jobs(struct conn *conn, const char *mark, int64_t most, struct buf *ret, struct error *err) {
    CLEANUP(free_pointer) char *after = xasprintf("(%s", mark);
    CLEANUP(answer_free) redisReply *entries = NULL;
    int result = read_range(conn, "recent", "+", after, most, &entries, err);
    if (result < 0)
        return result;
    CLEANUP(buf_free) struct buf records = {0};
    size_t count = 0;
    for (size_t i = entries->elements; i-- > 0;) {
        struct wire_item record = wire_read(value_of(entries->element[i]));
        if (record.type != WIRE_MAP)
            continue;
        wire_put_map(&records, record.count + 1);
        buf_add_span(&records, record.body);
        wire_put_str(&records, "mark");
        wire_put_text(&records, answer_span(entries->element[i]->element[0]));
        count++;
    }
    ret->len = 0;
    wire_put_array(ret, count);
    buf_add_span(ret, buf_span(&records));
    return 0;
}

static int read_entry(struct conn *conn, const char *stream, const char *mark, struct buf *ret,
                      struct error *err) {
    CLEANUP(answer_free) redisReply *entries = NULL;
    int result = read_range(conn, stream, mark, mark, 1, &entries, err);
    ret->len = 0;
    if (result == 0 && entries->elements > 0)
        buf_add_span(ret, value_of(entries->element[0]));
    return result;
}

int recent_job(struct conn *conn, const char *mark, struct buf *ret, struct error *err) {
    return read_entry(conn, "recent", mark, ret, err);
}

int recent_code(struct conn *conn, const char *mark, struct buf *ret, struct error *err) {
    return read_entry(conn, "recent-code", mark, ret, err);
}
