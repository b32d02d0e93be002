#include "queue/records.h"

#include "queue/scripts.h"

#include <stdio.h>

void records_page_free(struct records_page *page) {
    buf_free(&page->items);
    *page = (struct records_page){0};
}

static void set_cursor(char cursor[static RECORDS_CURSOR_SIZE], struct span text) {
    snprintf(cursor, RECORDS_CURSOR_SIZE, "%.*s", SPAN_ARGS(text));
}

static void add_items(struct records_page *page, struct wire_item items) {
    buf_add_span(&page->items, items.body);
    page->count += items.count;
}

int records_adopt(struct conn *conn, struct error *err) {
    CLEANUP(buf_free) struct buf answer = {0};
    int result;
    do {
        struct request request = {0};
        script_begin(&request, "run_adopt", conn_queue(conn));
        result = script_ask(conn, &request, &answer, err);
    } while (result == 0 && wire_read(buf_span(&answer)).integer);
    return result;
}

int records_list_runs(struct conn *conn, const char *part, size_t most, struct records_page *page,
                      struct error *err) {
    CLEANUP(buf_free) struct buf packed = {0};
    page->items.len = page->count = 0;
    do {
        struct request request = {0};
        script_begin(&request, "run_list", conn_queue(conn));
        request_add_str(&request, page->cursor);
        request_addf(&request, "%zu", most - page->count);
        request_add_str(&request, part);
        int result = script_ask(conn, &request, &packed, err);
        if (result < 0)
            return result;
        struct wire_item answer = wire_read(buf_span(&packed));
        add_items(page, wire_get(answer, "runs"));
        set_cursor(page->cursor, wire_get_str(answer, "next"));
        page->has_more = page->cursor[0];
    } while (page->has_more && page->count < most);
    return 0;
}

int records_list_jobs(struct conn *conn, const struct records_query *query, struct records_page *page,
                      struct error *err) {
    struct request request = {0};
    script_begin(&request, "run_jobs", conn_queue(conn));
    request_add_str(&request, query->run);
    request_add_str(&request, page->cursor);
    request_addf(&request, "%zu", query->most);
    request_add_int(&request, query->with_replies);
    request_add_int(&request, query->with_ancestors);
    CLEANUP(buf_free) struct buf packed = {0};
    int result = script_ask(conn, &request, &packed, err);
    if (result < 0)
        return result;
    struct wire_item answer = wire_read(buf_span(&packed));
    page->items.len = page->count = 0;
    add_items(page, wire_get(answer, "jobs"));
    set_cursor(page->cursor, wire_get_str(answer, "last"));
    page->has_more = wire_get(answer, "more").integer;
    return 0;
}

int records_get(struct conn *conn, const char *run, const char *id, struct buf *ret, struct error *err) {
    struct request request = {0};
    script_begin(&request, "run_job", conn_queue(conn));
    request_add_str(&request, run);
    request_add_str(&request, id);
    int result = script_ask(conn, &request, ret, err);
    if (result == 0 && wire_read(buf_span(ret)).type != WIRE_MAP)
        return fail(err, ENOENT, "the run \"%s\" has no record of a job \"%s\"", run, id);
    return result;
}

struct pairs {
    struct buf bytes;
    size_t count;
};

static void add_pair(struct pairs *pairs, struct span key, struct span packed_value) {
    wire_put_text(&pairs->bytes, key);
    wire_put_packed(&pairs->bytes, packed_value);
    pairs->count++;
}

/* Those of the message, as replays changed them. */
static void add_limits(struct pairs *pairs, struct wire_item message, struct wire_item record) {
    struct limits sent = {0}, changed = {0};
    struct error ignored; /* Only a job that was accepted can have been replayed. */
    limits_parse(wire_get(message, "limits"), &sent, &ignored);
    limits_parse(wire_get(record, "limits"), &changed, &ignored);
    struct limits limits = limits_overlay(sent, changed);
    CLEANUP(buf_free) struct buf packed = {0};
    limits_put(&packed, &limits);
    add_pair(pairs, span_of("limits"), buf_span(&packed));
}

void record_put_job(struct buf *out, struct wire_item record) {
    static const char *const decided[] = {"id", "seed", "policy", "limits"};
    struct span bytes = wire_get(record, "message").body;
    if (!wire_open_map(bytes).data || wire_check_scalar_keys(bytes, JOB_MAX_DEPTH, &(struct error){0}) < 0) {
        wire_put_nil(out);
        return;
    }
    struct wire_item message = wire_read(bytes), key, value;
    struct pairs pairs = {0};
    for (struct span rest = message.body; wire_next_pair(&rest, &key, &value);) {
        bool is_replaced = key.type != WIRE_STR;
        for (size_t i = 0; i < COUNT_OF(decided); i++)
            is_replaced |= span_is(key.body, decided[i]) && wire_get(record, decided[i]).type != WIRE_NIL;
        if (!is_replaced)
            add_pair(&pairs, key.body, value.raw);
    }
    for (size_t i = 0; i < COUNT_OF(decided); i++) {
        value = wire_get(record, decided[i]);
        if (value.type == WIRE_MAP)
            add_limits(&pairs, message, record);
        else if (value.type != WIRE_NIL)
            add_pair(&pairs, span_of(decided[i]), value.raw);
    }
    wire_put_map(out, pairs.count);
    buf_add_span(out, buf_span(&pairs.bytes));
    buf_free(&pairs.bytes);
}
