#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include "base/io.h"
#include "queue/redis/endpoint.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static struct endpoint *parsed(const char *url) {
    struct endpoint *endpoint = NULL;
    struct error err = {0};
    int r = endpoint_parse(url, &endpoint, &err);
    assert_string_equal(r < 0 ? err.text : url, url);
    if (!endpoint)
        abort();
    return endpoint;
}

static void test_descriptions_keep_the_place_and_drop_the_login(void **state) {
    static const char *const cases[][2] = {
        {"redis://localhost", "redis://localhost:6379"},
        {"REDIS://me:hunter2@db.test:7000/3", "redis://db.test:7000/3"},
        {"redis://db.test/?db=2&password=hunter2", "redis://db.test:6379/2"},
        {"rediss://[::1]", "rediss://[::1]:6379"},
        {"redis://[fe80::1]:1,b:65535/0", "redis://[fe80::1]:1,b:65535"},
        {"unix://:hunter2@/run/a%20b@1.sock?db=4", "unix:///run/a b@1.sock?db=4"},
        {"redis+sentinel://:hunter2@a,b:1/main/2?sentinel_password=hunter2",
         "redis+sentinel://a:26379,b:1/main/2"},
        {"rediss+sentinel://a/main", "rediss+sentinel://a:26379/main"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint *endpoint = parsed(cases[i][0]);
        assert_string_equal(endpoint_describe(endpoint), cases[i][1]);
        assert_int_equal(endpoint->tls, strncmp(cases[i][1], "rediss", 6) == 0);
        endpoint_free(endpoint);
    }
}

static void test_logins_are_decoded(void **state) {
    struct endpoint *endpoint =
        parsed("redis+sentinel://a%3Ab:p%2f:@+%25@h/s?sentinel_username=u&sentinel_password=x+%26=");
    assert_string_equal(endpoint->login.user, "a:b");
    assert_string_equal(endpoint->login.password, "p/:@+%");
    assert_string_equal(endpoint->sentinel_login.user, "u");
    assert_string_equal(endpoint->sentinel_login.password, "x+&=");
    endpoint_free(endpoint);
}

static void test_a_password_file_loses_only_its_line_end(void **state) {
    CLEANUP(close_fd) int fd = memfd_create("password", 0);
    assert_int_equal(write_all(fd, span_of(" p%41 \r\n")), 0);
    CLEANUP(free_pointer) char *url = xasprintf("redis://me@h?password_file=/proc/self/fd/%d", fd);
    struct endpoint *endpoint = parsed(url);
    assert_string_equal(endpoint->login.password, " p%41 ");
    endpoint_free(endpoint);
}

static void test_errors_name_the_cause_and_no_secret(void **state) {
    static const char *const cases[][2] = {
        {"", "must start with"},
        {"http://:hunter2@h", "must start with"},
        {"redis://", "needs a host"},
        {"redis://:hunter2", "needs a host"},
        {"redis://me:hunter2@h:0", "needs a host"},
        {"redis://h:65536", "needs a host"},
        {"redis://h:99999999999999999999", "needs a host"},
        {"redis://::1", "needs a host"},
        {"redis://[::1", "needs a host"},
        {"redis://a,,b", "needs a host"},
        {"redis://a b", "needs a host"},
        {"redis://me:12/hunter2@h", "'@' after its host"},
        {"redis://me:12?hunter2@h", "no '='"},
        {"redis://me:12?hunter2=@h", "unknown parameter"},
        {"redis://me:hunter2#@h", "'#'"},
        {"redis://:hunter2%@h", "bad %-escape"},
        {"redis://:hunter2%00@h", "bad %-escape"},
        {"redis://:hunter2@h?password=hunter2", "password twice"},
        {"redis://h/1?db=2", "db twice"},
        {"redis://h/hunter2", "not a number"},
        {"redis://h/-1", "not a number"},
        {"rediss://h?ssl_ca_cert=x", "nearest known one is ssl_ca_certs"},
        {"redis://h?ssl_ca_certs=/dev/null", "needs rediss://"},
        {"redis://h?sentinel_password=hunter2", "needs redis+sentinel://"},
        {"rediss://h?ssl_keyfile=/dev/null", "without ssl_certfile"},
        {"rediss://h?ssl_ca_certs=/dev/null/x", "cannot read ssl_ca_certs /dev/null/x"},
        {"redis://h?password_file=/dev/null", "is empty"},
        {"redis://h?password_file=/dev/zero", "cannot read password_file"},
        {"redis://:hunter2@h?password_file=/dev/null", "both password and password_file"},
        {"redis+sentinel://h", "service's name"},
        {"unix://run/redis.sock", "absolute path"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint *endpoint = NULL;
        struct error err = {0};
        assert_int_equal(endpoint_parse(cases[i][0], &endpoint, &err), -EINVAL);
        if (!strstr(err.text, cases[i][1]))
            assert_string_equal(err.text, cases[i][1]);
        assert_null(strstr(err.text, "hunter2"));
        assert_null(endpoint);
    }
}

static void test_learnt_hosts_never_push_out_the_urls(void **state) {
    struct endpoint *endpoint = parsed("redis://a,b");
    struct address list[HOSTS_MAX], node = {"node", .learnt = true};
    for (node.port = 1; node.port <= 100; node.port++)
        hosts_add(endpoint->hosts, &node);
    node.port = 100;
    hosts_rank(endpoint->hosts, &node, true);
    hosts_rank(endpoint->hosts, &(struct address){"a", 6379}, false);

    assert_int_equal(hosts_copy(endpoint->hosts, list), HOSTS_MAX);
    assert_true(address_equal(&list[0], &node));
    assert_string_equal(list[1].host, "b");
    assert_string_equal(list[HOSTS_MAX - 1].host, "a");
    endpoint_free(endpoint);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_descriptions_keep_the_place_and_drop_the_login),
        cmocka_unit_test(test_logins_are_decoded),
        cmocka_unit_test(test_a_password_file_loses_only_its_line_end),
        cmocka_unit_test(test_errors_name_the_cause_and_no_secret),
        cmocka_unit_test(test_learnt_hosts_never_push_out_the_urls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
