#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include "base/text.h"
#include "cli/render/json.h"
#include "schemas/bound.h"
#include "schemas/job.h"
#include "schemas/reply.h"

#include <stdlib.h>
#include <string.h>

static struct buf message;
static struct job job;
static struct error err;

static int release(void **state) {
    job_free(&job);
    buf_free(&message);
    return 0;
}

static int parse_message(void) {
    job_free(&job);
    err.text[0] = '\0';
    return job_parse(buf_span(&message), &job, &err);
}

/* A sound job with these fields added or replaced. They are JSON, with ' for ". */
static void write_message(const char *fields) {
    CLEANUP(free_pointer) char *json = xasprintf("{'run': 'r', 'iteration': 3, 'code': '1', %s}", fields);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    message.len = 0;
    json_pack_typed(&message, json);
    assert_int_equal(wire_read(buf_span(&message)).type, WIRE_MAP);
}

static int parse(const char *fields) {
    write_message(fields);
    return parse_message();
}

/* A sound job, and then a key whose value the caller packs. */
static void begin_field(const char *key) {
    write_message("'id': 'j'");
    message.data[0]++;
    wire_put_str(&message, key);
}

static void assert_refused(int result, const char *words) {
    assert_string_equal(strstr(err.text, words) ? words : err.text, words);
    assert_int_equal(result, -EINVAL);
}

static void assert_span(struct span span, const char *expected) {
    CLEANUP(free_pointer) char *text = span_dup(span);
    assert_string_equal(text, expected);
}

static void test_nil_means_absent_and_defaults_apply(void **state) {
    assert_int_equal(parse("'v': null, 'id': null, 'frames': {'a': null}, 'params': null, 'policy': null, "
                           "'limits': {'cpu_s': null}, 'priority': null, 'seed': null, 'keep': null, "
                           "'check': null, 'dead_letter': null, 'ttl_s': null, 'meta': null"),
                     0);
    assert_true(job.answerable && !job.id[0] && !job.keep[0] && job_check_count(&job) == 0);
    assert_true(!job.params.data && !job.meta.data && job.frame_count == 0 &&
                job.limits.of[LIMIT_CPU_S] == 0);
    assert_string_equal(job.policy, "research");
    assert_true(job.priority == PRIORITY_NORMAL && job.dead_letter == DEAD_LETTER_FAULTS);
    assert_true(job.seed == -1 && job.ttl_s == 86400);
}

static void test_every_field_is_read(void **state) {
    assert_int_equal(
        parse("'v': 1, 'id': 'a.B_9-', 'params': {'n': 1}, 'policy': 'strict', 'priority': 'low', "
              "'limits': {'wall_s': 0.5, 'memory_mb': 64}, 'seed': 4294967295, 'keep': 'k', "
              "'check': ['lookahead'], 'dead_letter': 'none', 'ttl_s': 9, 'meta': {'m': 2}, "
              "'frames': {'open': 'spy', '価格': {'ref': 'x', 'since': '2020-01-31', "
              "'until': '2020-01-31', 'columns': ['a', 1, ['b', 'c']], 'lag_s': 1.5}}"),
        0);
    assert_string_equal(job.run, "r");
    assert_string_equal(job.id, "a.B_9-");
    assert_string_equal(job.policy, "strict");
    assert_string_equal(job.keep, "k");
    assert_true(job.iteration == 3 && job.seed == UINT32_MAX && job.ttl_s == 9 &&
                job.checks[CHECK_LOOKAHEAD]);
    assert_true(job.priority == PRIORITY_LOW && job.dead_letter == DEAD_LETTER_NONE);
    assert_true(job.limits.of[LIMIT_WALL_S] == 0.5 && job.limits.of[LIMIT_MEMORY_MB] == 64);
    assert_int_equal(wire_get(wire_read(job.params), "n").integer, 1);
    assert_int_equal(wire_get(wire_read(job.meta), "m").integer, 2);
    assert_int_equal(job.frame_count, 2);
    assert_span(job.frames[0].ref, "spy");
    assert_span(job.frames[1].variable, "価格");
    assert_span(job.frames[1].until, "2020-01-31");
    assert_true(job.frames[1].lag_s == 1.5 && wire_read(job.frames[1].columns).count == 3);
}

static void test_a_wrong_field_is_named_and_the_sender_can_be_told(void **state) {
    static const char *const cases[][2] = {
        {"'code': null", "`code` is required"},
        {"'code': 5", "`code` must be a string, not 5"},
        {"'prams': {}", "unknown field \"prams\"; did you mean `params`?"},
        {"'later': 1, 'v': 2", "`v` must be 1"},
        {"'v': true", "`v` must be 1"},
        {"'id': 'a:b'", "`id` must be a string of 1 to 128"},
        {"'id': 'a\\u001bb'", "not \"a\\x1bb\""},
        {"'keep': ''", "`keep` must be"},
        {"'params': []", "`params` must be a map, not a list"},
        {"'meta': 'x'", "`meta` must be a map"},
        {"'priority': 'urgent'", "`priority` must be \"high\", \"normal\" or \"low\", not \"urgent\""},
        {"'dead_letter': 1", "`dead_letter` must be"},
        {"'seed': -1", "`seed` must be an integer from 0 to 4294967295, not -1"},
        {"'seed': 4294967296", "`seed` must be"},
        {"'seed': 1.5", "not the float 1.5"},
        {"'ttl_s': 0", "`ttl_s` must be an integer from 1"},
        {"'check': 'lookahead'", "`check` must be a list"},
        {"'check': ['look']", "\"placebo\", not \"look\""},
        {"'score': ''", "`score` must be the name of a key or a variable"},
        {"'limits': 3", "`limits` must be a map"},
        {"'limits': {'wall': 1}", "\"wall\" in `limits`; did you mean `wall_s`?"},
        {"'limits': {'cpu_s': 0}", "`limits.cpu_s` must be a number above 0"},
        {"'limits': {'cpu_s': 1e300}", "`limits.cpu_s` must be"},
        {"'limits': {'cpu_s': true}", "not a boolean"},
        {"'frames': ['spy']", "`frames` must be a map"},
        {"'frames': {'2x': 'spy'}", "\"2x\" in `frames` is not a Python identifier"},
        {"'frames': {'a€': 'spy'}", "is not a Python identifier"},
        {"'frames': {'': 'spy'}", "is not a Python identifier"},
        {"'frames': {'yield': 'spy'}", "is a Python keyword"},
        {"'frames': {'params': 'spy'}", "is taken"},
        {"'frames': {'__builtins__': 'spy'}", "two underscores"},
        {"'frames': {'p': 'a b'}", "`frames.p` must be a frame's name"},
        {"'frames': {'p': 'sha256:00'}", "`frames.p` must be a frame's name"},
        {"'frames': {'p': {}}", "`frames.p.ref` is required"},
        {"'frames': {'p': {'ref': 's', 'untill': 1}}", "in `frames.p`; did you mean `until`?"},
        {"'frames': {'p': {'ref': 's', 'until': '01/02/2020'}}", "`frames.p.until` must be an ISO 8601"},
        {"'frames': {'p': {'ref': 's', 'since': '2021', 'until': '2020-12-31'}}", "is later than"},
        {"'frames': {'p': {'ref': 's', 'lag_s': -1}}", "`frames.p.lag_s` must be"},
        {"'frames': {'p': {'ref': 's', 'columns': 'a'}}", "`frames.p.columns` must be a list"},
        {"'frames': {'p': {'ref': 's', 'columns': []}}", "at least one column"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(free_pointer) char *fields = xasprintf("%s, 'policy': 'p'", cases[i][0]);
        assert_refused(parse(fields), cases[i][1]);
        assert_true(job.answerable);
    }
    assert_refused(parse("'typo': 1, 'ttl_s': 7, 'dead_letter': 'none', 'id': 'j', 'meta': {}"), "typo");
    assert_true(job.ttl_s == 7 && job.dead_letter == DEAD_LETTER_NONE && job.id[0] == 'j' && job.meta.data);
}

static void test_without_run_or_iteration_there_is_no_reply_key(void **state) {
    static const char *const cases[][2] = {
        {"'run': null", "`run` is required"},
        {"'run': 'a}b'", "`run` must be"},
        {"'iteration': null", "`iteration` is required"},
        {"'iteration': -1", "`iteration` must be"},
        {"'iteration': '3'", "`iteration` must be"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(parse(cases[i][0]), cases[i][1]);
        assert_false(job.answerable);
    }
}

static int parse_with_text(const char *key, const char *inner_key, size_t len) {
    CLEANUP(free_pointer) char *text = xcalloc(len + 1, 1);
    memset(text, 'x', len);
    CLEANUP(free_pointer)
    char *fields = inner_key ? xasprintf("'%s': {'%s': '%s'}", key, inner_key, text)
                             : xasprintf("'%s': '%s'", key, text);
    return parse(fields);
}

static void test_sizes_hold_to_the_byte(void **state) {
    assert_int_equal(parse_with_text("id", NULL, JOB_MAX_NAME), 0);
    assert_refused(parse_with_text("id", NULL, JOB_MAX_NAME + 1), "`id` must be");
    assert_int_equal(parse_with_text("code", NULL, JOB_MAX_CODE), 0);
    assert_refused(parse_with_text("code", NULL, JOB_MAX_CODE + 1), "the limit is 1 MiB");
    assert_int_equal(parse_with_text("meta", "m", JOB_MAX_META - 6), 0);
    assert_refused(parse_with_text("meta", "m", JOB_MAX_META - 5), "the limit is 16 KiB");
    assert_null(job.meta.data);
    assert_refused(parse_with_text("params", "p", JOB_MAX_BYTES), "the limit is 8 MiB");
    assert_true(job.answerable);
}

static int parse_nested(int depth) {
    begin_field("params");
    for (int level = 2; level <= depth; level++)
        buf_add_str(&message, "\x81\xa1k");
    wire_put_nil(&message);
    return parse_message();
}

static void test_depth_is_limited(void **state) {
    assert_int_equal(parse_nested(JOB_MAX_DEPTH), 0);
    assert_refused(parse_nested(JOB_MAX_DEPTH + 1), "more than 32 levels");
    assert_refused(parse_nested(1000000), "more than 32 levels");
    assert_true(job.answerable);
}

static void test_raw_faults_after_the_reply_key(void **state) {
    static const char *const cases[][3] = {
        {"params", "\xdd\xff\xff\xff\xff", "cut short"},
        {"params", "\x81\xa1k\xa1\xff", "not valid UTF-8"},
        {"params", "\x80\x01", "stray bytes"},
        {"params", "\x82\x01\xc0\xcc\x01\xc0", "an integer twice"},
        {"params", "\x81\x90\xc0", "is a list"},
        {"code", "\xa1x", "the key \"code\" twice"},
        {"meta", "\x81\xa1k\x81\x01\xc0", "`meta` comes back in the reply"},
        {"limits", "\x81\x01\x01", "in `limits` must be a string, not 1"},
        {"limits",
         "\x81\xa5"
         "cpu_s\xca\x7f\xc1\x01\x01",
         "not the float nan"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin_field(cases[i][0]);
        buf_add_str(&message, cases[i][1]);
        assert_refused(parse_message(), cases[i][2]);
        assert_true(job.answerable && !job.meta.data);
        assert_string_equal(job.id, "j");
    }
    begin_field("params");
    buf_add_str(&message, "\x83\x01\xc0\x02\xc0\xa1\x31\xc0");
    assert_int_equal(parse_message(), 0);
}

static void test_every_truncation_and_changed_byte_is_survived(void **state) {
    write_message(
        "'frames': {'p': {'ref': 's', 'since': '2020-01-01T10:00Z', 'columns': ['a']}}, 'meta': {}");
    size_t whole = message.len;
    for (message.len = 0; message.len < whole; message.len++)
        assert_int_equal(parse_message(), -EINVAL);
    for (size_t i = 0; i < whole * 256; i++) {
        message.data[i / 256]++;
        bool refused = parse_message() < 0;
        assert_int_equal(refused, strlen(err.text) > 0);
        assert_true(text_is_utf8(span_of(err.text)));
    }
}

static void test_bounds(void **state) {
    static const struct {
        const char *text;
        struct bound bound;
    } sound[] = {
        {"1970", {0, 365 * 86400 - 1}},
        {"1970-02", {31 * 86400, 59 * 86400 - 1}},
        {"19700102", {86400, 2 * 86400 - 1}},
        {"2024-02-29", {1709164800, 1709251199}},
        {"1970-01-01 01:02", {3720, 3720}},
        {"1970-01-01T01:02:03.123456789Z", {3723, 3723, true}},
        {"1970-01-01T00:00-05:30", {19800, 19800, true}},
        {"19700101T010203+01", {123, 123, true}},
    };
    static const char *const wrong[] = {
        "",
        "today",
        "2023-02-29",
        "2020-13",
        "2020-00-10",
        "2020-1-1",
        "2020-0101",
        "0000-01-01",
        "2020-01-01T",
        "2020-01-01T24:00",
        "2020-01-01T10:60",
        "2020-01-01Z",
        "2020-01-01T10:00:00.",
        "2020-01-01T10:00+",
        "2020-01-01T10:00 EST",
        "2020-01-01T10:00:00.1234567890",
    };
    struct bound bound = {0};
    for (size_t i = 0; i < COUNT_OF(sound); i++) {
        assert_true(bound_parse(span_of(sound[i].text), &bound));
        assert_int_equal(bound.first_s, sound[i].bound.first_s);
        assert_int_equal(bound.last_s, sound[i].bound.last_s);
        assert_int_equal(bound.zoned, sound[i].bound.zoned);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_string_equal(bound_parse(span_of(wrong[i]), &bound) ? "accepted" : wrong[i], wrong[i]);
}

static void test_one_fence_is_removed(void **state) {
    static const char *const cases[][2] = {
        {"```python\nx = 1\n```", "x = 1\n"},
        {"\n  ```\r\nx\r\n  ```\r\n\n", "x\r\n"},
        {"~~~py\nx~~~", "x"},
        {"````\n```\nx\n```\n````", "```\nx\n```\n"},
        {"```\n```", ""},
        {"```python\nx = 1", NULL},
        {"s = '''\n```\nx\n```'''", NULL},
        {"```", NULL},
        {"", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_span(job_unfence(span_of(cases[i][0])), cases[i][1] ? cases[i][1] : cases[i][0]);
}

static void test_limits_from_text_and_against_a_ceiling(void **state) {
    struct limits asked = {0}, most = {{2048, 120, 300, 50}}, again = {0};
    assert_int_equal(limits_parse_setting("wall_s=300", &asked, &err), 0);
    assert_int_equal(limits_within(&asked, &most, &err), 0);
    assert_int_equal(limits_parse_setting("cpu_s=120.5", &asked, &err), 0);
    assert_refused(limits_within(&asked, &most, &err),
                   "`limits.cpu_s` asks for 120.5, and the worker allows at most 120");
    assert_refused(limits_parse_setting("cpu_s=1x", &asked, &err), "not \"1x\"");
    assert_refused(limits_parse_setting("cpu_s", &asked, &err), "NAME=NUMBER");
    limits_put(&message, &asked);
    assert_int_equal(limits_parse(wire_read(buf_span(&message)), &again, &err), 0);
    again = limits_overlay(most, again);
    assert_true(again.of[LIMIT_CPU_S] == 120.5 && again.of[LIMIT_MEMORY_MB] == 2048);
}

static void test_events_and_errors_stay_within_a_reply(void **state) {
    static uint8_t junk[100000];
    memset(junk, 0xff, sizeof junk);
    struct span text = span_at(junk, sizeof junk);
    CLEANUP(outcome_free) struct outcome outcome = {0};
    for (int i = 0; i < 200; i++)
        outcome_add_event(&outcome, &(struct event){LAYER_KERNEL, span_of("file"), text, 7, text});
    size_t denials = outcome.event_count;
    outcome_add_event(&outcome, &(struct event){LAYER_RESOURCE, span_of("wall"), text, 0, text});
    assert_true(denials > 50 && outcome.event_count == denials + 1 &&
                outcome.events.len < REPLY_MAX_EVENT_BYTES);
    struct event event = {0};
    assert_int_equal(event_parse(wire_read(buf_span(&outcome.events)), &event, &err), 0);
    assert_true(event.layer == LAYER_KERNEL && event.line == 7 && event.subject.len <= 512);

    wire_put_int(&outcome.value, 1);
    outcome_fail(&outcome, STATUS_ERROR, &(struct job_error){text, text, 0, text, text});
    assert_true(outcome.error.len < 48 << 10 && outcome.value.len == 0 && outcome.status == STATUS_ERROR);
    assert_int_equal(wire_check(buf_span(&outcome.error), 1, &err), 0);

    json_pack_typed(&message, "{\"layer\": \"scan\", \"rule\": \"No Rule\"}");
    assert_refused(event_parse(wire_read(buf_span(&message)), &event, &err), "`rule` must be");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_nil_means_absent_and_defaults_apply, release),
        cmocka_unit_test_teardown(test_every_field_is_read, release),
        cmocka_unit_test_teardown(test_a_wrong_field_is_named_and_the_sender_can_be_told, release),
        cmocka_unit_test_teardown(test_without_run_or_iteration_there_is_no_reply_key, release),
        cmocka_unit_test_teardown(test_sizes_hold_to_the_byte, release),
        cmocka_unit_test_teardown(test_depth_is_limited, release),
        cmocka_unit_test_teardown(test_raw_faults_after_the_reply_key, release),
        cmocka_unit_test_teardown(test_every_truncation_and_changed_byte_is_survived, release),
        cmocka_unit_test(test_bounds),
        cmocka_unit_test(test_one_fence_is_removed),
        cmocka_unit_test_teardown(test_limits_from_text_and_against_a_ceiling, release),
        cmocka_unit_test_teardown(test_events_and_errors_stay_within_a_reply, release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
