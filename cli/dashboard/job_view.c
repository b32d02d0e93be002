#include "cli/dashboard/job_view.h"

#include "cli/dashboard/api.h"
#include "queue/dead.h"
#include "queue/pending.h"
#include "queue/producer.h"
#include "queue/recent.h"
#include "queue/records.h"

enum {
    MOST_MORE_BYTES = 64 << 20,
    MOST_LETTERS_OF_AN_ID = 50,
};

struct job_name {
    const char *run;
    const char *id;
    const char *mark;
};

static struct wire_item field(const struct buf *map, const char *name) {
    return wire_get(wire_read(buf_span(map)), name);
}

/* Makes the view that of the letter which it holds. */
static int use_letter(struct conn *conn, struct job_view *view, struct error *err) {
    view->pending.len = view->reply.len = 0;
    buf_add_span(&view->reply, field(&view->letter, "reply").raw);
    return dead_message(conn, field(&view->letter, "entry").integer, &view->message, err);
}

static int load_by_entry(struct conn *conn, const struct http_call *call, struct job_view *view,
                         struct error *err) {
    int64_t entry = 0, died_ms = 0;
    if (api_number(call, "entry", INT64_MAX, &entry, err) < 0 ||
        api_optional_number(call, "died_ms", INT64_MAX, &died_ms, err) < 0)
        return -EINVAL;
    int result = dead_show(conn, entry, &view->letter, err);
    if (result < 0)
        return result;
    if (died_ms && died_ms != field(&view->letter, "died_ms").integer)
        return fail(err, ENOENT, "that dead letter is gone, and another has its number");
    return use_letter(conn, view, err);
}

/* Messages that were refused for taking the id have letters under it too. So the right one is that which died
 * at the time and with the status of `ending`, or where there is none, the one that has the view's reply. */
static int find_letter(struct conn *conn, struct job_name name, const struct buf *ending,
                       struct job_view *view, struct error *err) {
    int64_t died_ms = field(ending, "ended_ms").integer;
    CLEANUP(dead_page_free) struct dead_page page = {0};
    int result = dead_list(conn, &(struct dead_filter){.id = name.id, .run = name.run}, MOST_LETTERS_OF_AN_ID,
                           &page, err);
    struct wire_item summary;
    for (struct span rest = buf_span(&page.letters); result == 0 && wire_next(&rest, &summary);) {
        if (died_ms && (died_ms != wire_get(summary, "died_ms").integer ||
                        !span_equal(field(ending, "status").body, wire_get_str(summary, "status"))))
            continue;
        result = dead_show(conn, wire_get(summary, "entry").integer, &view->letter, err);
        if (result == 0 && (died_ms || span_equal(field(&view->letter, "reply").raw, buf_span(&view->reply))))
            return 0;
    }
    view->letter.len = 0;
    return result == -ENOENT ? 0 : result;
}

/* Version 0.1.0 does not mark a refusal. It is then an `invalid` letter whose reply is not the id's. */
static bool is_refusal(const struct buf *ending, const struct job_view *view, bool is_pending) {
    if (field(ending, "v").integer)
        return field(ending, "refused").integer;
    return span_is(field(&view->letter, "status").body, "invalid") && (is_pending || view->reply.len > 0) &&
           !span_equal(field(&view->letter, "reply").raw, buf_span(&view->reply));
}

/* A job that version 0.1.0 ended has no message in its record, if it has a record at all. */
static int use_record(struct conn *conn, struct job_name name, struct job_view *view, struct error *err) {
    CLEANUP(buf_free) struct buf record = {0};
    int result = records_get(conn, name.run, name.id, &record, err);
    if (result < 0 && result != -ENOENT)
        return result;
    if (field(&record, "message").type == WIRE_NIL)
        return recent_code(conn, name.mark, &view->code, err);
    record_put_job(&view->message, wire_read(buf_span(&record)));
    return 0;
}

/* A job may end at any moment, so its pending state is read first, and what its end leaves afterwards. */
static int load_by_name(struct conn *conn, struct job_name name, struct job_view *view, struct error *err) {
    CLEANUP(buf_free) struct buf ending = {0};
    int result = pending_list(conn, name.run, name.id, &view->pending, err);
    if (result == 0)
        result = producer_get_result(conn, name.run, name.id, &view->reply, err);
    if (result >= 0)
        result = recent_job(conn, name.mark, &ending, err);
    if (result == 0)
        result = find_letter(conn, name, &ending, view, err);
    if (result < 0)
        return result;

    bool is_pending = wire_read(buf_span(&view->pending)).count > 0;
    view->is_refused = is_refusal(&ending, view, is_pending);
    if (view->is_refused)
        view->pending.len = view->reply.len = 0;
    else if (is_pending)
        return pending_message(conn, name.run, name.id, &view->message, err);
    if (view->letter.len > 0)
        return use_letter(conn, view, err);
    return view->is_refused ? 0 : use_record(conn, name, view, err);
}

int job_view_load(struct conn *conn, const struct http_call *call, struct job_view *view, struct error *err) {
    struct job_name name = {0};
    int result;
    if (http_query(call, "entry"))
        result = load_by_entry(conn, call, view, err);
    else if (api_name(call, "run", &name.run, err) < 0 || api_name(call, "id", &name.id, err) < 0 ||
             api_mark(call, "mark", &name.mark, err) < 0)
        result = -EINVAL;
    else
        result = load_by_name(conn, name, view, err);
    if (result == 0)
        producer_fetch_more(conn, wire_read(buf_span(&view->reply)), MOST_MORE_BYTES, &view->more,
                            &view->missing);
    return result;
}

void job_view_free(struct job_view *view) {
    buf_free(&view->pending);
    buf_free(&view->message);
    buf_free(&view->code);
    buf_free(&view->reply);
    buf_free(&view->more);
    buf_free(&view->letter);
}
