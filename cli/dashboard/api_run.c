/* The runs' records: which runs there are, and a row for each job of one. */
#include "cli/dashboard/api.h"

#include "base/hash.h"
#include "base/text.h"
#include "cli/dashboard/numbers.h"
#include "cli/dashboard/plain.h"
#include "queue/records.h"
#include "schemas/reply_verdicts.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_RUNS = 1000,
    JOBS_PER_PAGE = 500,
    MOST_PARAM_BYTES = 200,
    MOST_ERROR_BYTES = 200,
    CODE_DIGITS = 8,
};

static const char *const copied_fields[] = {"id",       "iteration", "status",  "seq",
                                            "ended_ms", "after",     "recorded"};

int api_runs(struct conn *conn, struct http_call *call, struct error *err) {
    int64_t most = 0;
    if (api_number(call, "most", MOST_RUNS, &most, err) < 0)
        return -EINVAL;
    CLEANUP(records_page_free) struct records_page page = {0};
    int result = records_adopt(conn, err);
    if (result == 0)
        result = records_list_runs(conn, nonempty_or(http_query(call, "name"), ""), (size_t)most, &page, err);
    if (result < 0)
        return result;
    CLEANUP(buf_free) struct buf answer = {0};
    wire_put_map(&answer, 2);
    wire_put_str(&answer, "runs");
    wire_put_array(&answer, page.count);
    buf_add_span(&answer, buf_span(&page.items));
    wire_put_str(&answer, "is_whole");
    wire_put_bool(&answer, !page.has_more);
    return api_send(call, &answer, err);
}

static void put_error(struct buf *out, struct wire_item error) {
    CLEANUP(buf_free) struct buf text = {0};
    buf_printf(&text, "%.*s: %.*s", SPAN_ARGS(wire_get_str(error, "type")),
               SPAN_ARGS(wire_get_str(error, "message")));
    if (error.type == WIRE_MAP)
        wire_put_text_within(out, buf_span(&text), MOST_ERROR_BYTES);
    else
        wire_put_nil(out);
}

static void put_code_hash(struct buf *out, struct span code) {
    if (code.data)
        wire_put_text(out, span_at(hash_of(code).text + strlen(HASH_PREFIX), CODE_DIGITS));
    else
        wire_put_nil(out);
}

static void put_row(struct buf *out, struct wire_item record, struct span packed_reply) {
    struct wire_item message = wire_read(wire_get(record, "message").body), reply = wire_read(packed_reply);
    wire_put_map(out, COUNT_OF(copied_fields) + 6);
    for (size_t i = 0; i < COUNT_OF(copied_fields); i++) {
        wire_put_str(out, copied_fields[i]);
        wire_put_packed(out, wire_get(record, copied_fields[i]).raw);
    }
    wire_put_str(out, "code");
    put_code_hash(out, wire_get_str(message, "code"));
    wire_put_str(out, "params");
    plain_put_members(out, wire_get(message, "params"), MOST_PARAM_BYTES);
    wire_put_str(out, "verdicts");
    reply_put_verdicts(out, packed_reply);
    wire_put_str(out, "numbers");
    numbers_put(out, reply);
    wire_put_str(out, "error");
    put_error(out, wire_get(reply, "error"));
    wire_put_str(out, "run_ms");
    wire_put_packed(out, wire_get(wire_get(reply, "usage"), "run_ms").raw);
}

static void put_rows(struct buf *out, const struct records_page *page) {
    struct buf replies[JOBS_PER_PAGE] = {0};
    struct wire_item record;
    size_t count = 0;
    for (struct span rest = buf_span(&page->items); count < JOBS_PER_PAGE && wire_next(&rest, &record);)
        buf_add_span(&replies[count++], wire_get(record, "reply").body);
    numbers_unfold(replies, count);
    wire_put_array(out, count);
    struct span rest = buf_span(&page->items);
    for (size_t i = 0; i < count && wire_next(&rest, &record); i++) {
        put_row(out, record, buf_span(&replies[i]));
        buf_free(&replies[i]);
    }
}

/* The page drops the jobs that it has from before this time, which have expired or been removed. */
static int put_first_ms(struct conn *conn, const char *run, struct buf *out, struct error *err) {
    CLEANUP(records_page_free) struct records_page page = {0};
    struct records_query query = {.run = run, .most = 1, .with_ancestors = true};
    int result = records_list_jobs(conn, &query, &page, err);
    if (page.count > 0 || page.has_more)
        wire_put_int(out, wire_get(wire_read(buf_span(&page.items)), "ended_ms").integer);
    else
        wire_put_nil(out);
    return result;
}

int api_run(struct conn *conn, struct http_call *call, struct error *err) {
    struct records_query query = {.most = JOBS_PER_PAGE, .with_replies = true, .with_ancestors = true};
    const char *after = NULL;
    if (api_name(call, "run", &query.run, err) < 0 || api_mark(call, "after", &after, err) < 0)
        return -EINVAL;
    CLEANUP(records_page_free) struct records_page page = {0};
    snprintf(page.cursor, sizeof page.cursor, "%s", after);
    int result = records_adopt(conn, err);
    if (result == 0)
        result = records_list_jobs(conn, &query, &page, err);
    if (result < 0)
        return result;
    CLEANUP(buf_free) struct buf answer = {0};
    wire_put_map(&answer, 4);
    wire_put_str(&answer, "jobs");
    put_rows(&answer, &page);
    wire_put_str(&answer, "cursor");
    wire_put_str(&answer, page.cursor);
    wire_put_str(&answer, "is_whole");
    wire_put_bool(&answer, !page.has_more);
    wire_put_str(&answer, "first_ms");
    result = put_first_ms(conn, query.run, &answer, err);
    return result < 0 ? result : api_send(call, &answer, err);
}
