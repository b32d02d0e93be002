/* One job: its code, its reply and its images. */
#include "cli/dashboard/api.h"

#include "base/hash.h"
#include "base/text.h"
#include "queue/dead.h"
#include "queue/producer.h"
#include "queue/recent.h"
#include "schemas/job.h"

#include <string.h>

enum {
    MOST_MORE_BYTES = 64 << 20,
    MOST_CODE_BYTES = 128 << 10,
    MOST_OUTPUT_BYTES = 32 << 10,
};

/* Neither the value, which its preview stands for, nor `meta`: they may hold what JSON cannot. */
static const char *const shown_fields[] = {"id",      "run",       "iteration", "status",
                                           "attempt", "replay",    "preview",   "error",
                                           "events",  "lookahead", "usage",     "provenance"};

/* A job chooses its files' names, so only their bytes count. SVG is left out, since it can hold scripts. */
static const struct {
    const char *type;
    size_t offset;
    const char *magic;
} image_types[] = {
    {"image/png", 0, "\x89PNG\r\n\x1a\n"},
    {"image/jpeg", 0, "\xff\xd8\xff"},
    {"image/gif", 0, "GIF8"},
    {"image/webp", 8, "WEBPVP8"},
};

struct view {
    int64_t entry; /* of a dead letter; or 0, and then the next three name the job */
    const char *run;
    const char *id;
    const char *mark;
    struct buf reply; /* empty where it has expired */
    struct buf more;
    struct error missing; /* why `more` could not be read */
    struct buf code;
};

static void view_free(struct view *view) {
    buf_free(&view->reply);
    buf_free(&view->more);
    buf_free(&view->code);
}

static const char *image_type(struct span bytes) {
    for (size_t i = 0; i < COUNT_OF(image_types); i++) {
        size_t len = strlen(image_types[i].magic), offset = image_types[i].offset;
        if (bytes.len >= offset + len && memcmp(bytes.data + offset, image_types[i].magic, len) == 0)
            return image_types[i].type;
    }
    return NULL;
}

static int read_query(const struct http_call *call, struct view *view, struct error *err) {
    if (http_query(call, "entry"))
        return api_number(call, "entry", INT64_MAX, &view->entry, err);
    view->run = http_query(call, "run");
    view->id = http_query(call, "id");
    if (!job_name_is_valid(span_of(view->run)) || !job_name_is_valid(span_of(view->id)))
        return fail(err, EINVAL, "`run` and `id` must each be " JOB_NAME_RULE);
    return api_mark(call, "mark", &view->mark, err);
}

static int load_reply(struct conn *conn, struct view *view, struct error *err) {
    if (!view->entry) {
        int result = producer_get_result(conn, view->run, view->id, &view->reply, err);
        return result < 0 ? result : 0;
    }
    CLEANUP(buf_free) struct buf letter = {0};
    int result = dead_show(conn, view->entry, &letter, err);
    buf_add_span(&view->reply, wire_get(wire_read(buf_span(&letter)), "reply").raw);
    return result;
}

static int load_view(struct conn *conn, const struct http_call *call, struct view *view, struct error *err) {
    int result = read_query(call, view, err);
    if (result == 0)
        result = load_reply(conn, view, err);
    if (result == 0)
        producer_fetch_more(conn, wire_read(buf_span(&view->reply)), MOST_MORE_BYTES, &view->more,
                            &view->missing);
    return result;
}

static int load_dead_code(struct conn *conn, int64_t entry, struct buf *code, struct error *err) {
    CLEANUP(buf_free) struct buf message = {0};
    int result = dead_message(conn, entry, &message, err);
    struct span text = wire_get_str(wire_read(buf_span(&message)), "code");
    if (text.data)
        buf_add_span(code, job_unfence(text));
    return result;
}

/* Only the latest jobs have their code in `recent-code`, but an older one may be a dead letter. */
static int load_code(struct conn *conn, struct view *view, struct error *err) {
    if (view->entry)
        return load_dead_code(conn, view->entry, &view->code, err);
    int result = recent_code(conn, view->mark, &view->code, err);
    if (result != -ENOENT)
        return result;
    CLEANUP(dead_page_free) struct dead_page page = {0};
    result = dead_list(conn, &(struct dead_filter){.id = view->id, .run = view->run}, 1, &page, err);
    if (result < 0 || page.count == 0)
        return result;
    return load_dead_code(conn, wire_get(wire_read(buf_span(&page.letters)), "entry").integer, &view->code,
                          err);
}

static struct wire_item bulky_field(const struct view *view, const char *name) {
    struct wire_item field = wire_get(wire_read(buf_span(&view->reply)), name);
    return field.raw.data ? field : wire_get(wire_read(buf_span(&view->more)), name);
}

static void put_code(struct buf *out, struct span code, struct wire_item reply) {
    struct span shown = text_cut(code, MOST_CODE_BYTES);
    struct span whole = wire_get_str(wire_get(reply, "provenance"), "code");
    wire_put_str(out, "code");
    wire_put_text(out, shown);
    wire_put_str(out, "code_is_cut");
    wire_put_bool(out, shown.len < code.len || (whole.data && !span_is(whole, hash_of(code).text)));
}

static void put_reply(struct buf *out, struct wire_item reply) {
    wire_put_str(out, "reply");
    if (reply.type != WIRE_MAP) {
        wire_put_nil(out);
        return;
    }
    wire_put_map(out, COUNT_OF(shown_fields));
    for (size_t i = 0; i < COUNT_OF(shown_fields); i++) {
        wire_put_str(out, shown_fields[i]);
        wire_put_packed(out, wire_get(reply, shown_fields[i]).raw);
    }
}

static void put_output(struct buf *out, const struct view *view, const char *name) {
    struct span whole = bulky_field(view, name).body, shown = text_cut(whole, MOST_OUTPUT_BYTES);
    CLEANUP(buf_free) struct buf text = {0};
    buf_add_span(&text, shown);
    if (shown.len < whole.len)
        buf_printf(&text, "\n… and %zu bytes more", whole.len - shown.len);
    wire_put_str(out, name);
    wire_put_text(out, buf_span(&text));
}

static void put_artifacts(struct buf *out, struct wire_item artifacts) {
    wire_put_str(out, "artifacts");
    wire_put_array(out, artifacts.count);
    for (struct wire_item name, bytes; wire_next_pair(&artifacts.body, &name, &bytes);) {
        wire_put_map(out, 3);
        wire_put_str(out, "name");
        wire_put_text(out, name.body);
        wire_put_str(out, "size");
        wire_put_int(out, (int64_t)bytes.body.len);
        wire_put_str(out, "is_image");
        wire_put_bool(out, image_type(bytes.body));
    }
}

int api_job(struct conn *conn, struct http_call *call, struct error *err) {
    CLEANUP(view_free) struct view view = {0};
    int result = load_view(conn, call, &view, err);
    if (result == 0)
        result = load_code(conn, &view, err);
    if (result < 0)
        return result;
    struct wire_item reply = wire_read(buf_span(&view.reply));
    CLEANUP(buf_free) struct buf answer = {0};
    wire_put_map(&answer, 7);
    put_code(&answer, buf_span(&view.code), reply);
    put_reply(&answer, reply);
    put_output(&answer, &view, "stdout");
    put_output(&answer, &view, "stderr");
    put_artifacts(&answer, bulky_field(&view, "artifacts"));
    wire_put_str(&answer, "missing");
    wire_put_str(&answer, view.missing.text);
    return api_send(call, &answer, err);
}

int api_image(struct conn *conn, struct http_call *call, struct error *err) {
    CLEANUP(view_free) struct view view = {0};
    int result = load_view(conn, call, &view, err);
    if (result < 0)
        return result;
    struct span bytes =
        wire_get(bulky_field(&view, "artifacts"), nonempty_or(http_query(call, "name"), "")).body;
    call->type = image_type(bytes);
    if (!call->type)
        return fail(err, ENOENT, "the job has no PNG, JPEG, GIF or WebP image of that name");
    buf_add_span(&call->body, bytes);
    return 0;
}
