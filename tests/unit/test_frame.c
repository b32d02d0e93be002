#include "tests/unit/unit.h"

#include "schemas/frame.h"

#include <endian.h>

enum {
    VERSION_AT = 4,
    HEADER_LEN_AT = 8,
    HEADER_AT = 12,
    DATA_AT = 64, /* after each of these short headers */
    DATA_LEN = 100,
};

static uint8_t frame[DATA_AT + DATA_LEN];

static void set_number(size_t at, uint32_t number) {
    number = htole32(number);
    memcpy(frame + at, &number, sizeof number);
}

static struct span with_header(struct span header) {
    memset(frame, 0, sizeof frame);
    memcpy(frame, "PDKF", VERSION_AT);
    set_number(VERSION_AT, 1);
    set_number(HEADER_LEN_AT, (uint32_t)header.len);
    memcpy(frame + HEADER_AT, header.data, header.len);
    return span_at(frame, sizeof frame);
}

static struct span with_packed_buffer(struct span buffer) {
    CLEANUP(buf_free) struct buf header = {0};
    wire_put_map(&header, 2);
    wire_put_str(&header, "summary");
    wire_put_packed(&header, BYTES("\x81\xa4rows\x07"));
    wire_put_str(&header, "buffers");
    wire_put_array(&header, 1);
    wire_put_packed(&header, buffer);
    return with_header(buf_span(&header));
}

static struct span with_buffer(int64_t offset, int64_t len) {
    CLEANUP(buf_free) struct buf buffer = {0};
    wire_put_array(&buffer, 2);
    wire_put_int(&buffer, offset);
    wire_put_int(&buffer, len);
    return with_packed_buffer(buf_span(&buffer));
}

static void assert_refused(struct span bytes, const char *words) {
    struct span summary = {0};
    struct error err = {""};
    assert_int_equal(frame_check(bytes, &summary, &err), -EBADMSG);
    assert_mentions(err.text, words);
    assert_null(summary.data);
}

static void gives_the_summary_of_a_sound_frame(void **state) {
    const int64_t buffers[][2] = {{0, 0}, {0, DATA_LEN}, {64, DATA_LEN - 64}};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        struct span summary = {0};
        struct error err;
        assert_int_equal(frame_check(with_buffer(buffers[i][0], buffers[i][1]), &summary, &err), 0);
        assert_int_equal(wire_get(wire_read(summary), "rows").integer, 7);
    }
}

static void buffers_must_be_aligned_and_inside(void **state) {
    const int64_t buffers[][2] = {
        {0, DATA_LEN + 1}, {64, DATA_LEN - 63},   {128, 0}, {8, 8}, {-64, 64}, {64, -1},
        {64, INT64_MAX},   {INT64_MIN, INT64_MIN}};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        assert_refused(with_buffer(buffers[i][0], buffers[i][1]), "misaligned, or lies outside");

    const struct span others[] = {BYTES("\0"), BYTES("\x91\0"), BYTES("\x93\0\0\0"), BYTES("\x92\0\xc2"),
                                  BYTES("\x92\xca\0\0\0\0\0")};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_refused(with_packed_buffer(others[i]), "misaligned, or lies outside");
}

static void every_cut_is_refused(void **state) {
    struct span whole = with_buffer(0, DATA_LEN);
    size_t header_end = HEADER_AT + frame[HEADER_LEN_AT];
    for (size_t len = 0; len < whole.len; len++)
        assert_refused(span_at(whole.data, len), len < HEADER_AT    ? "not a frame"
                                                 : len < header_end ? "cut short"
                                                                    : "lies outside");
}

static void the_preamble_is_checked(void **state) {
    struct span bytes = with_buffer(0, 0);
    set_number(HEADER_LEN_AT, UINT32_MAX);
    assert_refused(bytes, "cut short, or larger than 64 MiB");
    set_number(VERSION_AT, 2);
    assert_refused(bytes, "format version 2, and this paddock reads version 1");
    frame[0] = 'X';
    assert_refused(bytes, "not a frame");
}

static void the_header_is_checked(void **state) {
    assert_refused(with_header(BYTES("\xdf\xff\xff\xff\xff")), "header is broken");
    assert_refused(with_header(BYTES("\x80\x80")), "stray bytes");
    assert_refused(with_header(BYTES("\x90")), "lacks its buffers or its summary");
    assert_refused(with_header(BYTES("\x81\xa7summary\x80")), "lacks its buffers or its summary");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_the_summary_of_a_sound_frame),
        cmocka_unit_test(buffers_must_be_aligned_and_inside),
        cmocka_unit_test(every_cut_is_refused),
        cmocka_unit_test(the_preamble_is_checked),
        cmocka_unit_test(the_header_is_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
