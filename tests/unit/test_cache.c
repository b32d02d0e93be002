#include "tests/unit/unit.h"

#include "base/io.h"
#include "base/tree.h"
#include "worker/frames/cache.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static int write_word(void *context, int fd, struct error *err) {
    return write_all(fd, BYTES("word"));
}

static int fill_with_spare_descriptors(struct cache *cache, int spare, struct error *err) {
    struct rlimit usual;
    int first_free = dup(STDERR_FILENO);
    close(first_free);
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)first_free + (rlim_t)spare, usual.rlim_max});
    struct hash key = hash_of(BYTES("word"));
    int result = cache_fill(cache, &key, 4, write_word, NULL, err);
    setrlimit(RLIMIT_NOFILE, &usual);
    return result;
}

static void test_a_want_of_descriptors_is_no_want_of_room(void **state) {
    char home[] = "/tmp/paddock-cache-XXXXXX";
    struct cache *cache;
    struct error err;
    assert_non_null(mkdtemp(home));
    assert_int_equal(cache_new(&(struct cache_options){home, home, 1 << 20}, &cache, &err), 0);
    int spare = 0, result;
    while ((result = fill_with_spare_descriptors(cache, spare++, &err)) < 0) {
        assert_int_equal(result, -EMFILE);
        assert_mentions(err.text, "run out of file descriptors");
        assert_true(spare < 64);
    }
    assert_true(spare > 1);
    close(result);
    cache_free(cache);
    assert_int_equal(tree_remove(home), 0);
}

/* Fills a cache with 3,000 entries of 4 bytes. */
static struct cache_stats fill_many(uint64_t cap) {
    char home[] = "/dev/shm/paddock-cache-XXXXXX";
    struct cache *cache;
    struct error err;
    assert_non_null(mkdtemp(home));
    assert_int_equal(cache_new(&(struct cache_options){home, home, cap}, &cache, &err), 0);
    for (int i = 0; i < 3000; i++) {
        struct hash key = hash_of(span_at(&i, sizeof i));
        int fd = cache_fill(cache, &key, 4, write_word, NULL, &err);
        assert_true(fd >= 0);
        close(fd);
    }
    struct cache_stats stats = cache_stats(cache);
    cache_free(cache);
    assert_int_equal(tree_remove(home), 0);
    return stats;
}

static void test_new_entries_look_at_few_old_ones(void **state) {
    struct cache_stats stats = fill_many(1 << 20);
    assert_int_equal(stats.entries, 3000);
    assert_true(stats.listed >= 1 && stats.listed <= 10 * 3000);
}

static void test_new_entries_look_at_few_old_ones_in_a_full_cache(void **state) {
    struct cache_stats stats = fill_many(4000);
    assert_true(stats.bytes >= 3400 && stats.bytes <= 4000);
    assert_int_equal(stats.entries + stats.evictions, 3000);
    assert_true(stats.listed >= 1 && stats.listed <= 20 * 3000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_want_of_descriptors_is_no_want_of_room),
        cmocka_unit_test(test_new_entries_look_at_few_old_ones),
        cmocka_unit_test(test_new_entries_look_at_few_old_ones_in_a_full_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
