#include "tests/unit/unit.h"

#include "base/io.h"
#include "base/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NOBODY = 65534,
};

static const struct tree_size plenty = {1 << 20, 1000};
static char home[32];

/* Each test works in a fresh folder that holds an empty "top". Modes mean nothing to root, so not as root. */
static int enter(void **state) {
    snprintf(home, sizeof home, "/tmp/paddock-tree-XXXXXX");
    return (getuid() == 0 && seteuid(NOBODY) < 0) || !mkdtemp(home) || chdir(home) < 0 ||
           mkdir("top", 0700) < 0;
}

static int leave(void **state) {
    return chdir("/") < 0 || tree_remove(home) < 0 || seteuid(getuid()) < 0;
}

static void make_file(const char *path, off_t size) {
    CLEANUP(close_fd) int fd = open(path, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(ftruncate(fd, size), 0);
}

static void nest(int depth) {
    assert_int_equal(chdir("top"), 0);
    for (int i = 0; i < depth; i++)
        assert_false(mkdir("deeper", 0700) < 0 || chdir("deeper") < 0);
    assert_int_equal(chdir(home), 0);
}

static void assert_removes_top(void) {
    struct stat info;
    assert_int_equal(tree_remove("top"), 0);
    assert_true(lstat("top", &info) < 0 && errno == ENOENT);
}

static void adds_up_files_at_any_level(void **state) {
    assert_int_equal(tree_measure("top", plenty).entries, 0);
    nest(2);
    make_file("top/a", 100);
    make_file("top/deeper/deeper/.b", 20);
    struct tree_size size = tree_measure("top", plenty);
    assert_int_equal(size.bytes, 120);
    assert_int_equal(size.entries, 4);
    assert_removes_top();
}

static void stops_once_it_has_seen_enough(void **state) {
    for (int i = 0; i < 50; i++) {
        CLEANUP(free_pointer) char *path = xasprintf("top/%d", i);
        make_file(path, 10);
    }
    assert_int_equal(tree_measure("top", (struct tree_size){25, 1000}).bytes, 30);
    assert_int_equal(tree_measure("top", (struct tree_size){1000, 7}).entries, 8);
}

static void links_and_special_files_are_not_followed(void **state) {
    assert_int_equal(mkdir("outside", 0750), 0);
    make_file("outside/kept", 5000);
    nest(1);
    assert_int_equal(symlink("../outside", "top/folder"), 0);
    assert_int_equal(symlink("../../outside", "top/deeper/folder"), 0);
    assert_int_equal(symlink("../outside/kept", "top/file"), 0);
    assert_int_equal(mkfifo("top/fifo", 0600), 0);
    struct stat before, after;
    assert_int_equal(stat("outside", &before), 0);

    struct tree_size size = tree_measure("top", plenty);
    assert_int_equal(size.entries, 5);
    assert_true(size.bytes < 100);
    assert_int_equal(tree_remove("top/folder"), -ENOTDIR);
    assert_removes_top();
    assert_int_equal(stat("outside", &after), 0);
    assert_int_equal(after.st_mode, before.st_mode);
    assert_int_equal(tree_measure("outside", plenty).bytes, 5000);
}

static void a_closed_folder_counts_as_too_much_and_is_removed(void **state) {
    nest(2);
    make_file("top/deeper/deeper/hidden", 1);
    assert_false(chmod("top/deeper/deeper", 0) < 0 || chmod("top/deeper", 0) < 0);
    assert_true(tree_measure("top", plenty).entries > plenty.entries);
    assert_removes_top();
}

static void counts_to_a_depth_of_32(void **state) {
    nest(32);
    assert_int_equal(tree_measure("top", plenty).entries, 32);
    assert_true(tree_measure(".", plenty).entries > plenty.entries);
}

static void removes_what_is_deeper_than_any_path(void **state) {
    nest(1500);
    assert_removes_top();
    assert_removes_top(); /* what is gone already is no failure */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(adds_up_files_at_any_level, enter, leave),
        cmocka_unit_test_setup_teardown(stops_once_it_has_seen_enough, enter, leave),
        cmocka_unit_test_setup_teardown(links_and_special_files_are_not_followed, enter, leave),
        cmocka_unit_test_setup_teardown(a_closed_folder_counts_as_too_much_and_is_removed, enter, leave),
        cmocka_unit_test_setup_teardown(counts_to_a_depth_of_32, enter, leave),
        cmocka_unit_test_setup_teardown(removes_what_is_deeper_than_any_path, enter, leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
