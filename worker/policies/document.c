#include "worker/policies/document.h"

#include "base/text.h"
#include "schemas/job.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum {
    FORMAT_VERSION = 1,
    MAX_LIST = 4096,
    MAX_AMOUNT = 1000000000,
};

enum kind {
    KIND_HEADER, /* read before the other keys, and never inherited */
    KIND_LIMITS,
    KIND_AMOUNT,
    KIND_COUNT,
    KIND_SWITCH,
    /* The rest are lists. */
    KIND_MODULES,
    KIND_IDENTIFIERS,
    KIND_WORDS,
    KIND_PATHS,
};

struct key {
    const char *name;
    enum kind kind;
    bool rules; /* its items may carry advice */
    size_t offset;
    const char *opposite; /* the list that a name leaves when it joins this one */
};

#define AT(field) .offset = offsetof(struct policy, field)

static const struct key keys[] = {
    {"v", KIND_HEADER},
    {"name", KIND_HEADER},
    {"description", KIND_HEADER},
    {"extends", KIND_HEADER},
    {"limits", KIND_LIMITS, AT(limits)},
    {"scratch_mb", KIND_AMOUNT, AT(scratch_mb)},
    {"scratch_files", KIND_COUNT, AT(scratch_files)},
    {"threads", KIND_COUNT, AT(threads)},
    {"scan", KIND_SWITCH, AT(scan)},
    {"whitelist", KIND_SWITCH, AT(whitelist)},
    {"allow_unlisted", KIND_SWITCH, AT(allow_unlisted)},
    {"classes", KIND_SWITCH, AT(classes)},
    {"imports", KIND_MODULES, AT(imports), .opposite = "forbidden_imports"},
    {"forbidden_imports", KIND_MODULES, AT(forbidden_imports), .rules = true, .opposite = "imports"},
    {"builtins", KIND_IDENTIFIERS, AT(builtins), .opposite = "forbidden_calls"},
    {"forbidden_calls", KIND_IDENTIFIERS, AT(forbidden_calls), .rules = true, .opposite = "builtins"},
    {"forbidden_attributes", KIND_IDENTIFIERS, AT(forbidden_attributes), .rules = true},
    {"preload", KIND_MODULES, AT(preload)},
    {"preload_on_demand", KIND_MODULES, AT(preload_on_demand)},
    {"on_demand_words", KIND_WORDS, AT(on_demand_words)},
    {"python_path", KIND_PATHS, AT(python_path)},
    {"read_paths", KIND_PATHS, AT(read_paths)},
};

struct reader {
    struct policy *policy;
    const char *folder;
    struct names added[COUNT_OF(keys)]; /* by this document, to catch a name on both sides */
    struct error *err;
};

static void *field(struct policy *policy, const struct key *key) {
    return (char *)policy + key->offset;
}

static const struct key *key_named(const char *name) {
    const struct key *key = keys;
    while (strcmp(key->name, name) != 0)
        key++;
    return key;
}

static void drop_json(json_t **json) {
    json_decref(*json);
}

static int wrong_type(struct error *err, const char *key, const char *wanted, const json_t *value) {
    CLEANUP(free_pointer) char *text = json_dumps(value, JSON_ENCODE_ANY);
    return fail(err, EINVAL, "\"%s\" must be %s, not %.*s", key, wanted,
                SPAN_ARGS(text_cut(span_of(text), 80)));
}

static int check_keys(json_t *object, const char *within, const char *const *known, size_t count,
                      struct error *err) {
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        const char *nearest = text_nearest(span_of(name), known, count);
        if (strcmp(nearest, name) != 0)
            return fail(err, EINVAL, "unknown key \"%s%s%.200s\"; did you mean \"%s\"?", within,
                        *within ? "." : "", name, nearest);
    }
    return 0;
}

static int read_amount(const char *key, const json_t *value, double *ret, struct error *err) {
    double amount = json_number_value(value);
    if (amount <= 0 || amount > MAX_AMOUNT)
        return wrong_type(err, key, "a number above 0 and at most 1e9", value);
    *ret = amount;
    return 0;
}

static int read_limits(json_t *object, struct limits *limits, struct error *err) {
    if (!json_is_object(object))
        return wrong_type(err, "limits", "an object", object);
    int r = check_keys(object, "limits", limit_names, LIMIT_COUNT, err);
    for (size_t i = 0; i < LIMIT_COUNT && r == 0; i++) {
        const json_t *value = json_object_get(object, limit_names[i]);
        CLEANUP(free_pointer) char *key = xasprintf("limits.%s", limit_names[i]);
        if (value)
            r = read_amount(key, value, &limits->of[i], err);
    }
    return r;
}

static bool is_python_name(const char *text, bool dotted) {
    bool starting = true;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool dot = dotted && *c == '.';
        if (!(isalpha(*c) || *c == '_' || *c >= 0x80 || (!starting && (dot || isdigit(*c)))))
            return false;
        starting = dot;
    }
    return !starting;
}

/* Checks one item of a list, and gives it in the form that the policy keeps. */
static int read_item(struct reader *reader, const struct key *key, const json_t *item, char **ret) {
    const char *text = json_string_value(item);
    if (!text || !*text)
        return wrong_type(reader->err, key->name, "a list of non-empty strings", item);
    if (key->kind == KIND_MODULES && !is_python_name(text, true))
        return wrong_type(reader->err, key->name, "a list of module names", item);
    if (key->kind == KIND_IDENTIFIERS && !is_python_name(text, false))
        return wrong_type(reader->err, key->name, "a list of Python names", item);
    if (key->kind != KIND_PATHS || !reader->folder) {
        *ret = xstrdup(text);
        return 0;
    }
    CLEANUP(free_pointer)
    char *path = *text == '/' ? xstrdup(text) : xasprintf("%s/%s", reader->folder, text);
    *ret = realpath(path, NULL);
    if (!*ret)
        return fail(reader->err, EINVAL, "\"%s\" names %s: %s", key->name, path, strerror(errno));
    if (!text_is_utf8(span_of(*ret)))
        return fail(reader->err, EINVAL, "\"%s\" names %s, whose real path is not UTF-8", key->name, text);
    return 0;
}

static int add_item(struct reader *reader, const struct key *key, const json_t *item, const char *advice) {
    CLEANUP(free_pointer) char *name = NULL;
    int r = read_item(reader, key, item, &name);
    if (r < 0)
        return r;
    struct names *list = field(reader->policy, key);
    if (list->count >= MAX_LIST)
        return fail(reader->err, EINVAL, "\"%s\" has more than %d items", key->name, MAX_LIST);
    if (key->opposite) {
        const struct key *opposite = key_named(key->opposite);
        if (names_have(&reader->added[opposite - keys], name))
            return fail(reader->err, EINVAL, "\"%s\" is in both \"%s\" and \"%s\"", name, opposite->name,
                        key->name);
        names_remove(field(reader->policy, opposite), name);
        names_add(&reader->added[key - keys], name, "");
    }
    names_add(list, name, advice);
    return 0;
}

static int add_rule(struct reader *reader, const struct key *key, json_t *rule) {
    static const char *const known[] = {"names", "advice"};
    int r = check_keys(rule, key->name, known, COUNT_OF(known), reader->err);
    if (r < 0)
        return r;
    const json_t *names = json_object_get(rule, "names");
    const json_t *advice = json_object_get(rule, "advice");
    if (!json_is_array(names) || (advice && !json_is_string(advice)))
        return wrong_type(reader->err, key->name, "a list of {\"names\": [...], \"advice\": \"...\"}", rule);
    for (size_t i = 0; i < json_array_size(names) && r == 0; i++)
        r = add_item(reader, key, json_array_get(names, i), advice ? json_string_value(advice) : "");
    return r;
}

static int add_items(struct reader *reader, const struct key *key, const json_t *items) {
    int r = 0;
    for (size_t i = 0; i < json_array_size(items) && r == 0; i++) {
        json_t *item = json_array_get(items, i);
        r = key->rules && json_is_object(item) ? add_rule(reader, key, item)
                                               : add_item(reader, key, item, "");
    }
    return r;
}

/* `research` forbade these in the first release, so a file from then may remove them. */
static bool was_forbidden(const char *module) {
    static const char *const modules[] = {
        "seaborn",   "plotly",  "mplfinance", "talib",    "pandas_ta", "backtrader", "vectorbt", "quantstats",
        "empyrical", "pyfolio", "xgboost",    "lightgbm", "catboost",  "cvxpy",      "cvxopt",   "pypfopt"};
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        if (strcmp(module, modules[i]) == 0)
            return true;
    return false;
}

/* Removing what is not there is an error, since a misspelt name would silently stay allowed. */
static int remove_items(struct reader *reader, const struct key *key, const json_t *items) {
    struct names *list = field(reader->policy, key);
    for (size_t i = 0; i < json_array_size(items); i++) {
        CLEANUP(free_pointer) char *name = NULL;
        int r = read_item(reader, key, json_array_get(items, i), &name);
        if (r < 0)
            return r;
        if (names_remove(list, name) || (list == &reader->policy->forbidden_imports && was_forbidden(name)))
            continue;
        error_set(reader->err, "\"%s\" has no \"%.200s\" to remove", key->name, name);
        if (list == &reader->policy->imports && strchr(name, '.'))
            return fail(reader->err, EINVAL, "%s; add it to \"forbidden_imports\"", reader->err->text);
        if (list->count > 0)
            error_set(reader->err, "%s; did you mean \"%s\"?", reader->err->text, names_nearest(list, name));
        return -EINVAL;
    }
    return 0;
}

static int read_list(struct reader *reader, const struct key *key, json_t *value) {
    if (json_is_array(value)) {
        names_free(field(reader->policy, key));
        return add_items(reader, key, value);
    }
    const json_t *added = json_object_get(value, "add");
    const json_t *removed = json_object_get(value, "remove");
    if (!json_is_object(value) || (added && !json_is_array(added)) || (removed && !json_is_array(removed)))
        return wrong_type(reader->err, key->name, "a list, or {\"add\": [...], \"remove\": [...]}", value);
    static const char *const known[] = {"add", "remove"};
    int r = check_keys(value, key->name, known, COUNT_OF(known), reader->err);
    if (r == 0)
        r = remove_items(reader, key, removed);
    return r < 0 ? r : add_items(reader, key, added);
}

static int read_key(struct reader *reader, const struct key *key, json_t *value) {
    void *target = field(reader->policy, key);
    switch (key->kind) {
    case KIND_HEADER:
        return 0;
    case KIND_LIMITS:
        return read_limits(value, target, reader->err);
    case KIND_AMOUNT:
        return read_amount(key->name, value, target, reader->err);
    case KIND_COUNT:
        if (json_integer_value(value) <= 0 || json_integer_value(value) > MAX_AMOUNT)
            return wrong_type(reader->err, key->name, "a whole number from 1 to 1e9", value);
        *(int64_t *)target = json_integer_value(value);
        return 0;
    case KIND_SWITCH:
        if (!json_is_boolean(value))
            return wrong_type(reader->err, key->name, "true or false", value);
        *(bool *)target = json_is_true(value);
        return 0;
    default:
        return read_list(reader, key, value);
    }
}

static int read_keys(struct policy *policy, json_t *document, const char *folder, struct error *err) {
    struct reader reader = {.policy = policy, .folder = folder, .err = err};
    int r = 0;
    for (size_t i = 0; i < COUNT_OF(keys) && r == 0; i++) {
        json_t *value = json_object_get(document, keys[i].name);
        if (value)
            r = read_key(&reader, &keys[i], value);
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        names_free(&reader.added[i]);
    return r;
}

static int check_header(json_t *document, struct error *err) {
    if (!json_is_object(document))
        return fail(err, EINVAL, "a policy must be a JSON object");
    /* Before the keys: a later format may have ones that this does not know. */
    const json_t *version = json_object_get(document, "v");
    if (version && json_integer_value(version) != FORMAT_VERSION)
        return wrong_type(err, "v", "1, the format that this paddock reads", version);
    const char *known[COUNT_OF(keys)];
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        known[i] = keys[i].name;
        const json_t *value = json_object_get(document, known[i]);
        if (keys[i].kind == KIND_HEADER && value && value != version && !json_is_string(value))
            return wrong_type(err, known[i], "a string", value);
    }
    return check_keys(document, "", known, COUNT_OF(known), err);
}

static const char *text_or(const json_t *document, const char *key, const char *otherwise) {
    const char *text = json_string_value(json_object_get(document, key));
    return text ? text : otherwise;
}

static int inherit(struct policy *policy, const struct policy_set *parents, const char *name,
                   struct error *err) {
    const struct policy *parent = policy_set_find(parents, name, err);
    if (!parent)
        return fail(err, EINVAL, "\"extends\": %s", err->text);
    CLEANUP(drop_json) json_t *document = json_loads(parent->json, 0, NULL);
    return read_keys(policy, document, NULL, err);
}

static int check_whole(const struct policy *policy, struct error *err) {
    if (!job_name_is_valid(span_of(policy->name)))
        return fail(err, EINVAL, "\"name\" must be 1 to 128 of A-Z a-z 0-9 . _ -, not \"%.200s\"",
                    policy->name);
    const char *missing = policy->scratch_mb == 0 ? "scratch_mb" : NULL;
    if (policy->scratch_files == 0)
        missing = "scratch_files";
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        if (policy->limits.of[i] == 0)
            missing = limit_names[i];
    if (missing)
        return fail(err, EINVAL, "the limit \"%s\" is not set: set it, or add \"extends\": \"research\"",
                    missing);
    return 0;
}

static json_t *write_amount(double amount) {
    return amount == (double)(json_int_t)amount ? json_integer((json_int_t)amount) : json_real(amount);
}

/* Neighbours with the same advice share a rule. */
static json_t *write_list(const struct names *list) {
    json_t *items = json_array();
    json_t *target = items;
    for (size_t i = 0; i < list->count; i++) {
        if (!*list->advice[i]) {
            target = items;
        } else if (i == 0 || strcmp(list->advice[i], list->advice[i - 1]) != 0) {
            target = json_array();
            json_array_append_new(items, json_pack("{s:o,s:s}", "names", target, "advice", list->advice[i]));
        }
        json_array_append_new(target, json_string(list->items[i]));
    }
    return items;
}

static json_t *write_key(struct policy *policy, const struct key *key) {
    const void *value = field(policy, key);
    switch (key->kind) {
    case KIND_LIMITS: {
        json_t *limits = json_object();
        for (size_t i = 0; i < LIMIT_COUNT; i++)
            json_object_set_new(limits, limit_names[i], write_amount(policy->limits.of[i]));
        return limits;
    }
    case KIND_AMOUNT:
        return write_amount(*(const double *)value);
    case KIND_COUNT:
        return json_integer(*(const int64_t *)value);
    case KIND_SWITCH:
        return json_boolean(*(const bool *)value);
    default:
        return write_list(value);
    }
}

static char *write_policy(struct policy *policy) {
    CLEANUP(drop_json)
    json_t *document = json_pack("{s:i,s:s,s:s}", "v", FORMAT_VERSION, "name", policy->name, "description",
                                 policy->description);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i].kind != KIND_HEADER)
            json_object_set_new(document, keys[i].name, write_key(policy, &keys[i]));
    /* Leaving these defaults out keeps the hash of a policy that was written before the keys existed. */
    if (!policy->allow_unlisted)
        json_object_del(document, "allow_unlisted");
    if (policy->threads == POLICY_DEFAULT_THREADS)
        json_object_del(document, "threads");
    return json_dumps(document, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
}

int policy_read(const struct policy_source *source, const struct policy_set *parents, struct policy **ret,
                struct error *err) {
    json_error_t problem;
    CLEANUP(drop_json)
    json_t *document = json_loadb(source->json.len ? (const char *)source->json.data : "", source->json.len,
                                  JSON_REJECT_DUPLICATES, &problem);
    if (!document)
        return fail(err, EINVAL, "line %d, column %d: not JSON: %s", problem.line, problem.column,
                    problem.text);
    int r = check_header(document, err);
    if (r < 0)
        return r;

    struct policy *policy = xcalloc(1, sizeof *policy);
    policy->name = xstrdup(text_or(document, "name", source->default_name));
    policy->description = xstrdup(text_or(document, "description", ""));
    policy->scan = policy->whitelist = true;
    policy->threads = POLICY_DEFAULT_THREADS;
    const char *parent = text_or(document, "extends", NULL);
    if (parent)
        r = inherit(policy, parents, parent, err);
    if (r == 0)
        r = read_keys(policy, document, source->folder, err);
    if (r == 0)
        r = check_whole(policy, err);
    if (r < 0) {
        policy_free(policy);
        return r;
    }
    policy->json = write_policy(policy);
    policy->hash = hash_of(span_of(policy->json));
    *ret = policy;
    return 0;
}

void policy_peek(const struct policy_source *source, char **ret_name, char **ret_parent) {
    CLEANUP(drop_json)
    json_t *document = json_loadb((const char *)source->json.data, source->json.len, 0, NULL);
    *ret_name = xstrdup(text_or(document, "name", source->default_name));
    *ret_parent = xstrdup(text_or(document, "extends", ""));
}

int policy_parse(struct span json, struct policy **ret, struct error *err) {
    return policy_read(&(struct policy_source){.json = json, .default_name = ""}, &(struct policy_set){0},
                       ret, err);
}

void policy_free(struct policy *policy) {
    if (!policy)
        return;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i].kind >= KIND_MODULES)
            names_free(field(policy, &keys[i]));
    free(policy->name);
    free(policy->description);
    free(policy->json);
    free(policy);
}
