#include "tests/unit/unit.h"

#include "base/text.h"

#include <jansson.h>
#include <stdlib.h>

#define REPLACEMENT "\xef\xbf\xbd"

static void knows_the_edges_of_utf8(void **state) {
    const char *const valid[] = {"",
                                 "\x7f",
                                 "\xc2\x80",
                                 "\xdf\xbf",
                                 "\xe0\xa0\x80",
                                 "\xed\x9f\xbf",
                                 "\xee\x80\x80",
                                 "\xf0\x90\x80\x80",
                                 "\xf4\x8f\xbf\xbf"};
    const char *const invalid[] = {"\x80",
                                   "\xc1\xbf",
                                   "\xc2",
                                   "\xc2x",
                                   "\xe0\x9f\xbf",
                                   "\xed\xa0\x80",
                                   "\xed\xbf\xbf",
                                   "\xf0\x8f\xbf\xbf",
                                   "\xf0\x90\x80",
                                   "\xf4\x90\x80\x80",
                                   "\xf8\x88\x80\x80\x80",
                                   "\xff"};
    for (size_t i = 0; i < COUNT_OF(valid); i++)
        assert_true(text_is_utf8(span_of(valid[i])));
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_false(text_is_utf8(span_of(invalid[i])));
}

static void cuts_between_characters(void **state) {
    const size_t kept[] = {0, 1, 1, 3, 3, 3, 6, 6, 6, 6, 10, 10};
    for (size_t limit = 0; limit < COUNT_OF(kept); limit++)
        assert_int_equal(text_cut(span_of("aé€𝄞"), limit).len, kept[limit]);
}

static void mends_each_invalid_byte(void **state) {
    CLEANUP(buf_free) struct buf out = {0};
    text_add_utf8(&out, span_of("é\xffx\xe2\x82"));
    assert_string_equal(buf_str(&out), "é" REPLACEMENT "x" REPLACEMENT REPLACEMENT);
}

/* tests/common_cases.json has the cases that the Python client shares. */
static void printable_text_can_be_one_line_and_escapes_invalid_bytes(void **state) {
    CLEANUP(buf_free) struct buf line = {0};
    text_add_printable(&line, span_of("é\x9b\xff\n\t"), false);
    assert_string_equal(buf_str(&line), "é\\x9b\\xff\\n\\t");
}

/* Jansson is the judge, both of UTF-8 and of JSON. */
static void random_bytes_come_back_from_json_as_mended_text(void **state) {
    static const char alphabet[] =
        "x\"\\\n\x1b\x7f\x80\x8f\x90\x9f\xa0\xa8\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf4\xff";
    unsigned seed = 1;
    for (int round = 0; round < 50000; round++) {
        char bytes[6];
        struct span text = span_at(bytes, (size_t)rand_r(&seed) % (sizeof bytes + 1));
        for (size_t i = 0; i < text.len; i++)
            bytes[i] = alphabet[rand_r(&seed) % sizeof alphabet];
        json_t *direct = json_stringn(bytes, text.len);
        assert_int_equal(text_is_utf8(text), direct != NULL);
        json_decref(direct);

        CLEANUP(buf_free) struct buf json = {0}, mended = {0};
        text_add_json(&json, text);
        text_add_utf8(&mended, text);
        json_t *parsed = json_loads(buf_str(&json), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        assert_non_null(parsed);
        assert_true(
            span_equal(span_at(json_string_value(parsed), json_string_length(parsed)), buf_span(&mended)));
        json_decref(parsed);
    }
}

static void suggests_the_nearest_name(void **state) {
    const char *const names[] = {"code", "frames", "params", "priority", "policy"};
    assert_string_equal(text_nearest(span_of("frame"), names, COUNT_OF(names)), "frames");
    assert_string_equal(text_nearest(span_of("POLICIES"), names, COUNT_OF(names)), "policy");
    assert_string_equal(text_nearest(span_of("priorty"), names, COUNT_OF(names)), "priority");
    assert_null(text_nearest(span_of("code"), names, 0));

    static const char long_word[1 << 16] = "params";
    assert_string_equal(text_nearest(span_at(long_word, sizeof long_word), names, COUNT_OF(names)), "params");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(knows_the_edges_of_utf8),
        cmocka_unit_test(cuts_between_characters),
        cmocka_unit_test(mends_each_invalid_byte),
        cmocka_unit_test(printable_text_can_be_one_line_and_escapes_invalid_bytes),
        cmocka_unit_test(random_bytes_come_back_from_json_as_mended_text),
        cmocka_unit_test(suggests_the_nearest_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
