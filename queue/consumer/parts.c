#include "queue/consumer/parts.h"

#include "base/hash.h"
#include "schemas/wire.h"

#include <string.h>

enum {
    TEXT_NAME_DIGITS = 16, /* A name need only differ from the others of its run. */
    /* A text costs about 200 bytes beyond its own, so a smaller field or file is not worth one. */
    LEAST_TEXT_BYTES = 256,
};

struct parts {
    struct span message;
    struct buf texts;  /* "name:offset:length" for each, with commas between */
    struct buf common; /* the small pairs that a sweep's points share */
    struct buf own;    /* the small pairs that they do not */
};

static void add_text(struct parts *parts, const uint8_t *start, const uint8_t *end) {
    struct hash hash = hash_of(span_at(start, (size_t)(end - start)));
    buf_printf(&parts->texts, "%s%.*s:%td:%td", parts->texts.len > 0 ? "," : "", TEXT_NAME_DIGITS,
               hash.text + strlen(HASH_PREFIX), start - parts->message.data, end - start);
}

/* Each large file is a text of its own, so that changing one file does not store the others again. */
static void add_files(struct parts *parts, const uint8_t *start, struct wire_item files) {
    struct wire_item path, content;
    for (struct span rest = files.body; wire_next_pair(&rest, &path, &content);) {
        if (content.raw.len < LEAST_TEXT_BYTES)
            continue;
        if (start < path.raw.data)
            add_text(parts, start, path.raw.data);
        start = content.raw.data + content.raw.len;
        add_text(parts, path.raw.data, start);
    }
    if (start < files.raw.data + files.raw.len)
        add_text(parts, start, files.raw.data + files.raw.len);
}

static bool is_who(struct span field) {
    return span_is(field, "id") || span_is(field, "run") || span_is(field, "iteration");
}

static bool varies_by_job(struct span field) {
    return span_is(field, "params") || span_is(field, "meta") || span_is(field, "after") ||
           span_is(field, "seed");
}

void parts_add(struct request *request, struct span message) {
    struct parts parts = {.message = message};
    struct wire_item key, value;
    size_t pairs = 0;
    for (struct span rest = wire_read(message).body; wire_next_pair(&rest, &key, &value);) {
        if (value.type == WIRE_NIL || is_who(key.body))
            continue;
        pairs++;
        size_t len = key.raw.len + value.raw.len;
        if (len < LEAST_TEXT_BYTES)
            buf_add(varies_by_job(key.body) ? &parts.own : &parts.common, key.raw.data, len);
        else if (span_is(key.body, "files"))
            add_files(&parts, key.raw.data, value);
        else
            add_text(&parts, key.raw.data, key.raw.data + len);
    }
    CLEANUP(buf_free) struct buf argument = {0};
    buf_printf(&argument, "%zu %s %zu ", pairs, buf_str(&parts.texts), parts.common.len);
    buf_add_span(&argument, buf_span(&parts.common));
    buf_add_span(&argument, buf_span(&parts.own));
    request_add(request, buf_span(&argument));
    buf_free(&parts.texts);
    buf_free(&parts.common);
    buf_free(&parts.own);
}
