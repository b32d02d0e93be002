#include "schemas/frame.h"

#include <endian.h>
#include <string.h>

enum {
    FRAME_VERSION = 1,
    ADDITION_VERSION = 2,
    FRAME_ALIGNMENT = 64,
    FRAME_MAX_HEADER = 64 << 20,
    FRAME_MAX_DEPTH = 32,
};

struct preamble {
    char magic[4];
    uint32_t version;
    uint32_t header_len;
};

bool frame_base(struct span start, struct hash *ret) {
    struct preamble preamble;
    if (start.len < FRAME_ADDITION_START)
        return false;
    memcpy(&preamble, start.data, sizeof preamble);
    return memcmp(preamble.magic, "PDKF", 4) == 0 && le32toh(preamble.version) == ADDITION_VERSION &&
           hash_parse(span_at(start.data + sizeof preamble, FRAME_ADDITION_START - sizeof preamble), ret);
}

static bool lies_within(struct wire_item buffer, uint64_t data_len) {
    struct wire_item offset, len;
    if (buffer.type != WIRE_ARRAY || buffer.count != 2 || !wire_next_pair(&buffer.body, &offset, &len))
        return false;
    return offset.type == WIRE_INT && len.type == WIRE_INT && offset.integer % FRAME_ALIGNMENT == 0 &&
           (uint64_t)offset.integer <= data_len &&
           (uint64_t)len.integer <= data_len - (uint64_t)offset.integer;
}

int frame_check(struct span bytes, struct span *ret_summary, struct error *err) {
    struct preamble preamble;
    if (bytes.len < sizeof preamble || memcmp(bytes.data, "PDKF", 4) != 0)
        return fail(err, EBADMSG, "these bytes are not a frame");
    memcpy(&preamble, bytes.data, sizeof preamble);
    if (le32toh(preamble.version) != FRAME_VERSION)
        return fail(err, EBADMSG, "the frame has format version %u, and this paddock reads version %d",
                    le32toh(preamble.version), FRAME_VERSION);
    size_t header_len = le32toh(preamble.header_len);
    if (header_len > FRAME_MAX_HEADER || header_len > bytes.len - sizeof preamble)
        return fail(err, EBADMSG, "the frame's header is cut short, or larger than 64 MiB");

    struct span packed = span_at(bytes.data + sizeof preamble, header_len);
    if (wire_check(packed, FRAME_MAX_DEPTH, err) < 0)
        return fail(err, EBADMSG, "the frame's header is broken: %s", err->text);
    struct wire_item header = wire_read(packed);
    struct wire_item buffers = wire_get(header, "buffers"), summary = wire_get(header, "summary"), buffer;
    if (buffers.type != WIRE_ARRAY || summary.type != WIRE_MAP)
        return fail(err, EBADMSG, "the frame's header lacks its buffers or its summary");

    size_t data_start =
        (sizeof preamble + header_len + FRAME_ALIGNMENT - 1) / FRAME_ALIGNMENT * FRAME_ALIGNMENT;
    size_t data_len = bytes.len > data_start ? bytes.len - data_start : 0;
    while (wire_next(&buffers.body, &buffer))
        if (!lies_within(buffer, data_len))
            return fail(err, EBADMSG, "a buffer of the frame is misaligned, or lies outside it");
    *ret_summary = summary.raw;
    return 0;
}
