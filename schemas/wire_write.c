#include "schemas/wire.h"

#include "base/text.h"

#include <msgpack.h>

static int append(void *out, const char *data, size_t len) {
    buf_add(out, data, len);
    return 0;
}

#define PACKER(out) (&(msgpack_packer){(out), append})

void wire_put_nil(struct buf *out) {
    msgpack_pack_nil(PACKER(out));
}

void wire_put_bool(struct buf *out, bool value) {
    if (value)
        msgpack_pack_true(PACKER(out));
    else
        msgpack_pack_false(PACKER(out));
}

void wire_put_int(struct buf *out, int64_t value) {
    msgpack_pack_int64(PACKER(out), value);
}

void wire_put_float(struct buf *out, double value) {
    msgpack_pack_double(PACKER(out), value);
}

void wire_put_str(struct buf *out, const char *text) {
    if (text)
        wire_put_text(out, span_of(text));
    else
        wire_put_nil(out);
}

void wire_put_text(struct buf *out, struct span text) {
    wire_put_text_within(out, text, SIZE_MAX);
}

/* A repair can triple the size, so the text is cut again after it. Valid text needs no allocation, which a
 * cell relies on in its signal handlers and at its memory limit. */
void wire_put_text_within(struct buf *out, struct span text, size_t limit) {
    CLEANUP(buf_free) struct buf repaired = {0};
    text = text_cut(text, limit);
    if (!text_is_utf8(text)) {
        text_add_utf8(&repaired, text);
        text = text_cut(buf_span(&repaired), limit);
    }
    msgpack_pack_str(PACKER(out), text.len);
    buf_add_span(out, text);
}

void wire_put_bin(struct buf *out, struct span bytes) {
    msgpack_pack_bin(PACKER(out), bytes.len);
    buf_add_span(out, bytes);
}

void wire_put_array(struct buf *out, size_t count) {
    msgpack_pack_array(PACKER(out), count);
}

void wire_put_map(struct buf *out, size_t count) {
    msgpack_pack_map(PACKER(out), count);
}

void wire_put_packed(struct buf *out, struct span packed) {
    if (packed.len > 0)
        buf_add_span(out, packed);
    else
        wire_put_nil(out);
}
