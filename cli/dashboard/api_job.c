/* One job: its code and other inputs, its reply, its images, and what it prints while it runs. */
#include "cli/dashboard/api.h"

#include "base/hash.h"
#include "base/text.h"
#include "cli/dashboard/job_view.h"
#include "cli/dashboard/plain.h"
#include "queue/pending.h"
#include "schemas/job.h"

#include <string.h>

enum {
    MOST_OUTPUT_BYTES = 32 << 10,
    MOST_INPUT_BYTES = JOB_MAX_META, /* of each param, and the like */
    MOST_FILE_BYTES = 64 << 10,
    MOST_BYTES_OF_ALL_FILES = 1 << 20,
};

/* The value is left out, and its preview stands for it. */
static const char *const reply_fields[] = {
    "id",     "run",       "iteration", "status", "attempt", "replay",  "preview", "error",
    "events", "lookahead", "placebo",   "notes",  "kept",    "dropped", "usage",   "provenance",
};
static const char *const message_fields[] = {
    "params",     "meta",  "frames", "seed", "policy", "limits", "after",
    "checkpoint", "check", "score",  "keep", "live",   "tables",
};
static const char *const letter_fields[] = {
    "id", "run", "iteration", "entry", "died_ms", "status", "reason", "replayable",
};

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

static const char *image_type(struct span bytes) {
    for (size_t i = 0; i < COUNT_OF(image_types); i++) {
        size_t len = strlen(image_types[i].magic), offset = image_types[i].offset;
        if (bytes.len >= offset + len && memcmp(bytes.data + offset, image_types[i].magic, len) == 0)
            return image_types[i].type;
    }
    return NULL;
}

static struct wire_item bulky_field(const struct job_view *view, const char *name) {
    struct wire_item field = wire_get(wire_read(buf_span(&view->reply)), name);
    return field.raw.data ? field : wire_get(wire_read(buf_span(&view->more)), name);
}

static void put_code(struct buf *out, struct span code, struct wire_item reply) {
    struct span shown = text_cut(code, JOB_MAX_CODE);
    struct span whole = wire_get_str(wire_get(reply, "provenance"), "code");
    wire_put_str(out, "code");
    wire_put_text(out, shown);
    wire_put_str(out, "code_is_cut");
    wire_put_bool(out, shown.len < code.len || (whole.data && !span_is(whole, hash_of(code).text)));
}

static void put_output(struct buf *out, const struct job_view *view, const char *name) {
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

/* Nil where `map` is none. */
static void put_fields(struct buf *out, const char *name, struct span map, const char *const *fields,
                       size_t count, size_t most_bytes) {
    struct wire_item whole = wire_read(map);
    wire_put_str(out, name);
    if (whole.type != WIRE_MAP) {
        wire_put_nil(out);
        return;
    }
    wire_put_map(out, count);
    for (size_t i = 0; i < count; i++) {
        wire_put_str(out, fields[i]);
        plain_put_members(out, wire_get(whole, fields[i]), most_bytes);
    }
}

/* Each has its `text` where that is short, and always an `about` that differs where the files do. */
static void put_files(struct buf *out, struct wire_item files) {
    size_t room = MOST_BYTES_OF_ALL_FILES;
    if (files.type != WIRE_MAP)
        files = (struct wire_item){0};
    wire_put_str(out, "files");
    wire_put_array(out, files.count);
    for (struct wire_item name, file; wire_next_pair(&files.body, &name, &file);) {
        bool is_shown = file.type == WIRE_STR && file.body.len <= MOST_FILE_BYTES && file.body.len <= room;
        room -= is_shown ? file.body.len : 0;
        wire_put_map(out, 3);
        wire_put_str(out, "name");
        wire_put_text(out, name.body);
        wire_put_str(out, "about");
        plain_put(out, file, file.type == WIRE_MAP ? MOST_INPUT_BYTES : 0);
        wire_put_str(out, "text");
        wire_put_packed(out, is_shown ? file.raw : (struct span){0});
    }
}

int api_job(struct conn *conn, struct http_call *call, struct error *err) {
    CLEANUP(job_view_free) struct job_view view = {0};
    int result = job_view_load(conn, call, &view, err);
    if (result < 0)
        return result;
    struct wire_item message = wire_read(buf_span(&view.message));
    struct span code = wire_get_str(message, "code");
    CLEANUP(buf_free) struct buf answer = {0};
    wire_put_map(&answer, 12);
    put_code(&answer, code.data ? job_unfence(code) : buf_span(&view.code), wire_read(buf_span(&view.reply)));
    put_fields(&answer, "inputs", message.raw, message_fields, COUNT_OF(message_fields), MOST_INPUT_BYTES);
    put_files(&answer, wire_get(message, "files"));
    put_fields(&answer, "reply", buf_span(&view.reply), reply_fields, COUNT_OF(reply_fields), SIZE_MAX);
    put_fields(&answer, "letter", buf_span(&view.letter), letter_fields, COUNT_OF(letter_fields), SIZE_MAX);
    put_output(&answer, &view, "stdout");
    put_output(&answer, &view, "stderr");
    put_artifacts(&answer, bulky_field(&view, "artifacts"));
    wire_put_str(&answer, "missing");
    wire_put_str(&answer, view.missing.text);
    wire_put_str(&answer, "pending");
    wire_put_packed(&answer, wire_read(wire_read(buf_span(&view.pending)).body).raw);
    wire_put_str(&answer, "refused");
    wire_put_bool(&answer, view.is_refused);
    return api_send(call, &answer, err);
}

int api_image(struct conn *conn, struct http_call *call, struct error *err) {
    CLEANUP(job_view_free) struct job_view view = {0};
    int result = job_view_load(conn, call, &view, err);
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

int api_live(struct conn *conn, struct http_call *call, struct error *err) {
    const char *run = NULL, *id = NULL, *after = NULL;
    if (api_name(call, "run", &run, err) < 0 || api_name(call, "id", &id, err) < 0 ||
        api_mark(call, "after", &after, err) < 0)
        return -EINVAL;
    CLEANUP(buf_free) struct buf pending = {0};
    CLEANUP(buf_free) struct buf entries = {0};
    int result = pending_list(conn, run, id, &pending, err);
    if (result == 0)
        result = pending_live_text(conn, run, id, after, &entries, err);
    if (result < 0)
        return result;
    CLEANUP(buf_free) struct buf answer = {0};
    wire_put_map(&answer, 2);
    wire_put_str(&answer, "pending");
    wire_put_packed(&answer, wire_read(wire_read(buf_span(&pending)).body).raw);
    wire_put_str(&answer, "entries");
    wire_put_packed(&answer, buf_span(&entries));
    return api_send(call, &answer, err);
}
