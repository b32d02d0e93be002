#include "tests/unit/unit.h"

#include "schemas/wire.h"

static void assert_refused(struct span bytes, const char *words) {
    struct error err = {""};
    assert_int_equal(wire_check(bytes, 4, &err), -EBADMSG);
    assert_mentions(err.text, words);
}

static void assert_sound(struct span bytes) {
    struct error err = {""};
    wire_check(bytes, 4, &err);
    assert_string_equal(err.text, "");
}

/* msgpack-c packs, so each width and both of its edges are checked against another implementation. */
static void integers_come_back_at_every_width(void **state) {
    for (int bits = 0; bits < 63; bits++) {
        int64_t edge = INT64_C(1) << bits;
        const int64_t values[] = {edge - 1, edge, -edge, -edge - 1, INT64_MIN, INT64_MAX};
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            CLEANUP(buf_free) struct buf out = {0};
            wire_put_int(&out, values[i]);
            struct wire_item item = wire_read(buf_span(&out));
            assert_int_equal(item.type, WIRE_INT);
            assert_true(item.integer == values[i] && item.real == (double)values[i]);
            assert_int_equal(item.raw.len, out.len);
        }
    }
    struct wire_item big = wire_read(BYTES("\xcf\x80\0\0\0\0\0\0\0"));
    assert_int_equal(big.type, WIRE_BIG_UINT);
    assert_true(big.real == 0x1p63);
}

static void lengths_come_back_at_every_width(void **state) {
    static const uint8_t zeros[1 << 17];
    const size_t lengths[] = {0, 15, 16, 31, 32, 255, 256, 65535, 65536};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        size_t len = lengths[i];
        CLEANUP(buf_free) struct buf out = {0};
        wire_put_text(&out, span_at(zeros, len));
        wire_put_bin(&out, span_at(zeros, len));
        wire_put_array(&out, len);
        buf_add(&out, zeros, len);
        wire_put_map(&out, len);
        buf_add(&out, zeros, 2 * len);

        const enum wire_type types[] = {WIRE_STR, WIRE_BIN, WIRE_ARRAY, WIRE_MAP};
        struct span rest = buf_span(&out);
        for (size_t j = 0; j < COUNT_OF(types); j++) {
            struct wire_item item;
            assert_true(wire_next(&rest, &item));
            assert_int_equal(item.type, types[j]);
            assert_int_equal(item.body.len, types[j] == WIRE_MAP ? 2 * len : len);
        }
        assert_int_equal(rest.len, 0);
    }
}

static void reads_floats_booleans_and_extensions(void **state) {
    assert_true(wire_read(BYTES("\xca\x3f\xc0\0\0")).real == 1.5);
    assert_true(wire_read(BYTES("\xcb\xc0\x04\0\0\0\0\0\0")).real == -2.5);
    assert_int_equal(wire_read(BYTES("\xc2")).integer, 0);
    assert_int_equal(wire_read(BYTES("\xc3")).integer, 1);
    struct wire_item fixed = wire_read(BYTES("\xd5\xffxy")), sized = wire_read(BYTES("\xc7\x03\x04xyz"));
    assert_true(fixed.type == WIRE_EXT && fixed.integer == -1 && span_is(fixed.body, "xy"));
    assert_true(sized.type == WIRE_EXT && sized.integer == 4 && span_is(sized.body, "xyz"));
}

static void finds_keys_of_the_outer_map_only(void **state) {
    struct wire_item map = wire_read(BYTES("\x83\xa1m\x81\xa1n\x01\xa1s\xa2hi\xa1x\xc4\x01y"));
    assert_int_equal(wire_get(wire_get(map, "m"), "n").integer, 1);
    assert_null(wire_get(map, "n").raw.data);
    assert_true(span_is(wire_get_str(map, "s"), "hi"));
    assert_null(wire_get_str(map, "x").data);
    assert_null(wire_get(wire_read(BYTES("\x92\xa1s\x01")), "s").raw.data);
}

static void every_cut_is_refused_and_consumes_nothing(void **state) {
    struct span whole =
        BYTES("\x82\xa1k\x93\xcd\x01\x02\xc7\x01\x01x\xcb\0\0\0\0\0\0\0\0\xd9\x01m\xdc\0\x01\xc0");
    assert_sound(whole);
    for (size_t len = 0; len < whole.len; len++) {
        struct span rest = span_at(whole.data, len);
        struct wire_item item;
        assert_refused(rest, "cut short");
        assert_false(wire_next(&rest, &item));
        assert_int_equal(rest.len, len);
    }
}

static void lengths_are_not_trusted(void **state) {
    for (const char *tag = "\xc6\xc9\xdb\xdd\xdf"; *tag; tag++) {
        const uint8_t claim[] = {*tag, 0xff, 0xff, 0xff, 0xff, 1, 1};
        assert_refused(span_at(claim, sizeof claim), "at byte 0");
        assert_null(wire_read(span_at(claim, sizeof claim)).raw.data);
    }
}

static void check_names_what_is_wrong(void **state) {
    assert_refused(BYTES("\x91\xc1"), "not msgpack, or is cut short, at byte 1");
    assert_refused(BYTES("\x01\x02\x03"), "2 stray bytes");
    assert_refused(BYTES("\x91\xa2\xc0\x80"), "byte 1 is not valid UTF-8");
    assert_refused(BYTES("\x81\x01\x01"), "is an integer, and must be a string");
    assert_refused(BYTES("\x83\xa1k\x01\xa1m\x81\xa1n\x01\xd9\x01k\x02"), "the key \"k\" twice");
    assert_sound(BYTES("\x82\xa1k\x81\xa1k\x01\xa1m\x81\xa1k\x01"));

    struct error err;
    assert_int_equal(wire_check_scalar_keys(BYTES("\x81\x01\x01"), 4, &err), 0);
    assert_int_equal(wire_check_scalar_keys(BYTES("\x81\x90\x01"), 4, &err), -EBADMSG);
}

static void depth_is_limited_and_needs_no_stack(void **state) {
    assert_sound(BYTES("\x91\x91\x91\x90"));
    assert_refused(BYTES("\x91\x91\x91\x91\x90"), "more than 4 levels");

    static uint8_t deep[1 << 20];
    memset(deep, 0x91, sizeof deep - 1);
    assert_refused(span_at(deep, sizeof deep), "more than 4 levels");
    assert_int_equal(wire_read(span_at(deep, sizeof deep)).raw.len, sizeof deep);
}

static void writes_absent_things_as_nil_and_mends_text(void **state) {
    CLEANUP(buf_free) struct buf out = {0};
    wire_put_str(&out, NULL);
    wire_put_packed(&out, (struct span){0});
    wire_put_text(&out, BYTES("x\xff"));
    assert_string_equal(buf_str(&out), "\xc0\xc0\xa4x\xef\xbf\xbd");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_come_back_at_every_width),
        cmocka_unit_test(lengths_come_back_at_every_width),
        cmocka_unit_test(reads_floats_booleans_and_extensions),
        cmocka_unit_test(finds_keys_of_the_outer_map_only),
        cmocka_unit_test(every_cut_is_refused_and_consumes_nothing),
        cmocka_unit_test(lengths_are_not_trusted),
        cmocka_unit_test(check_names_what_is_wrong),
        cmocka_unit_test(depth_is_limited_and_needs_no_stack),
        cmocka_unit_test(writes_absent_things_as_nil_and_mends_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
