/* A frame, as it might come from Redis or from a cell. */
#include "tests/fuzz/fuzz.h"

#include "schemas/frame.h"

#include <endian.h>
#include <string.h>

enum {
    HEADER_LEN_AT = 8,
    HEADER_AT = 12,
};

static void check(struct span bytes) {
    struct span summary = {0};
    struct error err = {""};
    if (frame_check(bytes, &summary, &err) < 0)
        REQUIRE(explains(&err) && !summary.data);
    else
        REQUIRE(is_absent_or_within(summary, bytes) && is_sound(summary, WIRE_MAP));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check(span_at(data, size));
    if (size <= HEADER_AT)
        return 0;
    /* A mutation that changes the header's length would stop at the first check, so it is also tried mended.
     */
    CLEANUP(free_pointer) uint8_t *mended = memcpy(xmalloc(size), data, size);
    uint32_t header_len = htole32((uint32_t)wire_read(span_at(data + HEADER_AT, size - HEADER_AT)).raw.len);
    memcpy(mended + HEADER_LEN_AT, &header_len, sizeof header_len);
    check(span_at(mended, size));
    return 0;
}
