#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include "schemas/reply_pack.h"

#include <string.h>

#define BYTES(literal) span_at(literal, sizeof(literal) - 1)

static const struct job job = {.answerable = true, .run = "r", .id = "j", .iteration = 3};
static const struct reply_facts facts = {
    .job = &job, .attempt = 1, .more_prefix = "k:", .chunk_bytes = 1 << 20};

static void fill(struct buf *buf, uint8_t byte, size_t len) {
    memset(buf_reserve(buf, len), byte, len);
    buf->len += len;
}

static struct wire_item checked(struct span bytes) {
    assert_int_equal(wire_check(bytes, JOB_MAX_DEPTH, &(struct error){0}), 0);
    return wire_read(bytes);
}

static void an_empty_outcome_has_every_field_but_more(void **state) {
    struct outcome outcome = {0};
    CLEANUP(packed_reply_free) struct packed_reply packed;
    reply_pack(&facts, &outcome, &packed);
    struct wire_item reply = checked(buf_span(&packed.bytes));
    assert_int_equal(reply.count, 19);
    assert_null(wire_get(reply, "more").raw.data);
    assert_non_null(wire_get(reply, "value").raw.data);
    assert_int_equal(packed.more_count, 0);
}

static void output_is_measured_once_mended(void **state) {
    CLEANUP(outcome_free) struct outcome outcome = {0};
    fill(&outcome.out, 0xff, 400000);
    fill(&outcome.err, 0xff, 100000);
    wire_put_int(&outcome.value, 7);
    CLEANUP(packed_reply_free) struct packed_reply packed;
    reply_pack(&facts, &outcome, &packed);

    struct wire_item reply = checked(buf_span(&packed.bytes));
    assert_int_equal(wire_get(reply, "value").integer, 7);
    assert_true(span_equal(wire_get(reply, "more").raw, BYTES("\x92\xa3k:0\xa3k:1")));
    CLEANUP(buf_free) struct buf joined = {0};
    for (size_t i = 0; i < packed.more_count; i++)
        buf_add_span(&joined, packed.more[i]);
    struct wire_item more = checked(buf_span(&joined));
    assert_int_equal(more.count, 2);
    assert_int_equal(wire_get_str(more, "stdout").len, 1200000);
    assert_int_equal(wire_get_str(more, "stderr").len, 300000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_outcome_has_every_field_but_more),
        cmocka_unit_test(output_is_measured_once_mended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
