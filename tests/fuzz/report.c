/* All that a hostile cell might write to its socket. */
#include "tests/fuzz/fuzz.h"

#include "worker/supervisor/job/report.h"

enum {
    OUTPUT_LIMIT = 1024, /* small, so that inputs reach it */
};

static int feed_in_pieces(struct report *report, struct span bytes, size_t piece) {
    struct error err = {""};
    for (size_t at = 0; at < bytes.len; at += piece) {
        size_t left = bytes.len - at;
        int result = report_feed(report, span_at(bytes.data + at, left < piece ? left : piece), &err);
        if (result < 0) {
            REQUIRE((result == -EBADMSG || result == -EFBIG) && explains(&err));
            return result;
        }
    }
    return 0;
}

/* Each of these is copied into the reply, where one stray byte would let a cell write the other fields. */
static void check_outcome(const struct outcome *outcome) {
    REQUIRE(outcome->status != STATUS_FAILED && outcome->status != STATUS_CANCELLED);
    REQUIRE(outcome->value.len + outcome->artifacts.len <= OUTPUT_LIMIT);
    REQUIRE(text_is_utf8(buf_span(&outcome->preview)));
    REQUIRE(outcome->error.len == 0 || is_sound(buf_span(&outcome->error), WIRE_MAP));

    CLEANUP(buf_free) struct buf lists = {0};
    wire_put_array(&lists, 2);
    wire_put_array(&lists, outcome->event_count);
    buf_add_span(&lists, buf_span(&outcome->events));
    wire_put_array(&lists, outcome->artifact_count * 2);
    buf_add_span(&lists, buf_span(&outcome->artifacts));
    REQUIRE(is_sound(buf_span(&lists), WIRE_ARRAY));
}

static void check_value(const struct report *report) {
    struct span value = buf_span(&report->outcome.value);
    struct error err = {""};
    if (report_check_value(report, &err) < 0)
        REQUIRE(explains(&err));
    else
        REQUIRE(wire_read(value).raw.len == value.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct span bytes = span_at(data, size);
    CLEANUP(report_free) struct report whole = {.output_limit = OUTPUT_LIMIT};
    CLEANUP(report_free) struct report pieces = {.output_limit = OUTPUT_LIMIT};

    /* Where the socket happens to cut the bytes must make no difference. */
    REQUIRE(feed_in_pieces(&whole, bytes, size) == feed_in_pieces(&pieces, bytes, 1 + size % 13));
    REQUIRE(whole.ended == pieces.ended && whole.line == pieces.line);
    REQUIRE(span_equal(buf_span(&whole.outcome.value), buf_span(&pieces.outcome.value)));
    REQUIRE(span_equal(buf_span(&whole.outcome.events), buf_span(&pieces.outcome.events)));

    REQUIRE(whole.line >= 0 && whole.suspect_line >= 0);
    check_outcome(&whole.outcome);
    check_value(&whole);
    return 0;
}
