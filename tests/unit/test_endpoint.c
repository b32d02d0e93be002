/* The URLs that the Python client must read alike are in tests/common_cases.json. */
#include "tests/unit/unit.h"

#include "base/io.h"
#include "queue/redis/endpoint.h"

#include <stdlib.h>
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

static void test_a_password_file_loses_only_its_line_end(void **state) {
    CLEANUP(close_fd) int fd = memfd_create("password", 0);
    assert_int_equal(write_all(fd, span_of(" p%41 \r\n")), 0);
    CLEANUP(free_pointer) char *url = xasprintf("redis://me@h?password_file=/proc/self/fd/%d", fd);
    struct endpoint *endpoint = parsed(url);
    assert_string_equal(endpoint->login.password, " p%41 ");
    endpoint_free(endpoint);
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
        cmocka_unit_test(test_a_password_file_loses_only_its_line_end),
        cmocka_unit_test(test_learnt_hosts_never_push_out_the_urls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
