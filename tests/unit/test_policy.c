#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include "worker/policies/document.h"

static struct policy_set built_in;

static int load(void **state) {
    struct error err;
    return policy_set_load(NULL, 0, &built_in, &err);
}

static int unload(void **state) {
    policy_set_free(&built_in);
    return 0;
}

static const struct policy *named(const char *name) {
    struct error err;
    return policy_set_find(&built_in, name, &err);
}

/* A policy that extends `research` with these keys. */
static struct policy *extend(const char *keys) {
    CLEANUP(free_pointer) char *json = xasprintf("{\"extends\": \"research\", %s}", keys);
    struct policy *policy = NULL;
    struct error err = {0};
    (void)policy_read(&(struct policy_source){span_of(json), "house"}, &built_in, &policy, &err);
    assert_string_equal(err.text, "");
    return policy;
}

static enum import_verdict judge(const struct policy *policy, const char *module, const char *member) {
    const char *advice;
    return policy_judge_import(policy, span_of(module), span_of(member), &advice);
}

static void resolved_text_reads_back_as_the_same_policy(void **state) {
    struct policy *house =
        extend("\"limits\": {\"cpu_s\": 0.1}, \"description\": \"caf\\u00e9\", "
               "\"forbidden_attributes\": {\"add\": [\"plain\", {\"names\": [\"a\", \"b\"], "
               "\"advice\": \"No.\"}]}");
    const struct policy *policies[] = {named("research"), named("strict"), house};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct policy *again;
        struct error err;
        assert_int_equal(policy_parse(span_of(policies[i]->json), &again, &err), 0);
        assert_string_equal(again->hash.text, policies[i]->hash.text);
        assert_true(again->limits.of[LIMIT_CPU_S] == policies[i]->limits.of[LIMIT_CPU_S]);
        assert_true(names_equal(&again->forbidden_attributes, &policies[i]->forbidden_attributes));
        policy_free(again);
    }
    assert_string_not_equal(house->hash.text, named("research")->hash.text);
    policy_free(house);
}

static void only_the_environment_keeps_zygotes_apart(void **state) {
    struct policy *stricter = extend("\"imports\": [], \"limits\": {\"wall_s\": 1}");
    struct policy *richer = extend("\"preload\": {\"add\": [\"csv\"]}");
    assert_true(policy_same_environment(named("research"), named("strict")));
    assert_true(policy_same_environment(named("research"), stricter));
    assert_false(policy_same_environment(named("research"), richer));
    policy_free(stricter);
    policy_free(richer);
}

static void the_longest_match_decides_an_import(void **state) {
    const struct policy *research = named("research");
    assert_int_equal(judge(research, "scipy.stats.mstats", NULL), IMPORT_ALLOWED);
    assert_int_equal(judge(research, "scipyx", NULL), IMPORT_UNLISTED);
    assert_int_equal(judge(research, "os.path", NULL), IMPORT_FORBIDDEN);
    assert_int_equal(judge(research, "urllib", "parse"), IMPORT_ALLOWED);
    assert_int_equal(judge(research, "urllib", "request"), IMPORT_FORBIDDEN);
    assert_int_equal(judge(research, "numpy", "ctypeslib"), IMPORT_FORBIDDEN);
    assert_int_equal(judge(research, "pandas.io.common", "os"), IMPORT_FORBIDDEN);
    assert_int_equal(judge(research, "scipy", "signal"), IMPORT_ALLOWED);
    assert_int_equal(judge(research, ".numpy", NULL), IMPORT_FORBIDDEN);
    assert_int_equal(judge(research, "", NULL), IMPORT_FORBIDDEN);
    assert_int_equal(judge(named("strict"), "numpy", NULL), IMPORT_UNLISTED);
}

static void a_name_moves_between_opposite_lists(void **state) {
    struct policy *house =
        extend("\"imports\": {\"add\": [\"os\", \"house.sys\"]}, "
               "\"forbidden_imports\": {\"add\": [\"time\"]}, "
               "\"builtins\": {\"add\": [\"open\"]}, \"forbidden_calls\": {\"add\": [\"id\"]}");
    assert_int_equal(judge(house, "os", NULL), IMPORT_ALLOWED);
    assert_int_equal(judge(house, "house", "sys"), IMPORT_ALLOWED);
    assert_int_equal(judge(house, "time", NULL), IMPORT_FORBIDDEN);
    assert_false(names_have(&house->forbidden_calls, "open"));
    assert_false(names_have(&house->builtins, "id"));
    policy_free(house);
}

static void heavy_libraries_are_spotted_in_the_text(void **state) {
    const struct policy *research = named("research");
    const char *const heavy[] = {"from scipy import stats", "import statsmodels.api as sm",
                                 "import sklearn",          "import matplotlib.pyplot",
                                 "prices.plot()",           "a.corr(b, method='kendall')"};
    for (size_t i = 0; i < COUNT_OF(heavy); i++)
        assert_true(policy_wants_full(research, span_of(heavy[i])));
    assert_false(policy_wants_full(research, span_of("history = prices.rolling(20).mean()")));
    assert_false(policy_wants_full(research, (struct span){0}));

    struct policy *lean = extend("\"preload_on_demand\": []");
    assert_false(policy_wants_full(lean, span_of("import scipy; prices.plot()")));
    policy_free(lean);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resolved_text_reads_back_as_the_same_policy),
        cmocka_unit_test(only_the_environment_keeps_zygotes_apart),
        cmocka_unit_test(the_longest_match_decides_an_import),
        cmocka_unit_test(a_name_moves_between_opposite_lists),
        cmocka_unit_test(heavy_libraries_are_spotted_in_the_text),
    };
    return cmocka_run_group_tests(tests, load, unload);
}
