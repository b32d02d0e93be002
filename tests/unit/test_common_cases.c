/* The C side of tests/common_cases.json. tests/client/test_common_cases.py is the Python client's side. */
#include "tests/unit/unit.h"

#include "base/text.h"
#include "queue/redis/answer.h"
#include "queue/redis/endpoint.h"
#include "schemas/digest.h"

#include <jansson.h>
#include <openssl/crypto.h>
#include <stdlib.h>

struct group {
    const char *name;
    void (*check)(const json_t *sample);
};

static const char *field(const json_t *sample, const char *name) {
    return nonempty_or(json_string_value(json_object_get(sample, name)), "");
}

static struct endpoint *parsed_url(const json_t *sample) {
    struct endpoint *endpoint = NULL;
    struct error err = {0};
    if (endpoint_parse(field(sample, "url"), &endpoint, &err) < 0) {
        print_error("%s: %s\n", field(sample, "url"), err.text);
        abort();
    }
    return endpoint;
}

static void check_url(const json_t *sample) {
    struct endpoint *endpoint = parsed_url(sample);
    assert_string_equal(endpoint_describe(endpoint), field(sample, "description"));
    assert_int_equal(endpoint->tls, json_is_true(json_object_get(sample, "tls")));
    endpoint_free(endpoint);
}

static void check_login(const json_t *sample) {
    struct endpoint *endpoint = parsed_url(sample);
    const struct login *login = &endpoint->login, *sentinel = &endpoint->sentinel_login;
    assert_string_equal(nonempty_or(login->user, ""), field(sample, "username"));
    assert_string_equal(nonempty_or(login->password, ""), field(sample, "password"));
    assert_string_equal(nonempty_or(sentinel->user, ""), field(sample, "sentinel_username"));
    assert_string_equal(nonempty_or(sentinel->password, ""), field(sample, "sentinel_password"));
    endpoint_free(endpoint);
}

static void check_bad_url(const json_t *sample) {
    struct endpoint *endpoint = NULL;
    struct error err = {0};
    assert_int_equal(endpoint_parse(field(sample, "url"), &endpoint, &err), -EINVAL);
    assert_mentions(err.text, field(sample, "problem"));
    assert_null(strstr(err.text, "hunter2"));
    assert_null(endpoint);
}

static void check_digest(const json_t *sample) {
    uint8_t message[256];
    size_t len = 0;
    assert_true(OPENSSL_hexstr2buf_ex(message, sizeof message, &len, field(sample, "message"), ' '));
    assert_string_equal(digest_job(span_at(message, len)).text, field(sample, "digest"));
}

static void check_printable(const json_t *sample) {
    const json_t *text = json_object_get(sample, "text");
    CLEANUP(buf_free) struct buf shown = {0};
    text_add_printable(&shown, span_at(json_string_value(text), json_string_length(text)), true);
    assert_string_equal(buf_str(&shown), field(sample, "shown"));
}

static const char *error_kind(const redisReply *answer) {
    struct error err;
    int result = answer_check(answer, &err);
    if (result == -ENOTCONN)
        return answer_is_slot_moving(answer) ? "slot moving" : "temporary";
    return result == -ENOSPC ? "full" : result == -EREMOTE ? "refused" : "no error";
}

static void check_redis_error(const json_t *sample) {
    const char *line = field(sample, "line");
    const char *kind =
        error_kind(&(redisReply){.type = REDIS_REPLY_ERROR, .str = (char *)line, .len = strlen(line)});
    if (strcmp(kind, field(sample, "kind")) != 0)
        print_error("%s\n", line);
    assert_string_equal(kind, field(sample, "kind"));
}

static void run_group(void **state) {
    const struct group *group = *state;
    json_t *cases = json_load_file(COMMON_CASES, JSON_ALLOW_NUL, NULL);
    setenv("HOME", field(cases, "home"), true);
    const json_t *samples = json_object_get(cases, group->name);
    assert_true(json_array_size(samples) > 0);
    for (size_t i = 0; i < json_array_size(samples); i++)
        group->check(json_array_get(samples, i));
    json_decref(cases);
}

int main(void) {
    static struct group groups[] = {
        {"urls", check_url},       {"logins", check_login},        {"bad_urls", check_bad_url},
        {"digests", check_digest}, {"printable", check_printable}, {"redis_errors", check_redis_error},
    };
    struct CMUnitTest tests[COUNT_OF(groups)];
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        tests[i] = (struct CMUnitTest){groups[i].name, run_group, .initial_state = &groups[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
