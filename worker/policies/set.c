/* The policies that a worker offers: the built-in ones, and an operator's files. */
#include "worker/policies/document.h"

#include "base/embedded.h"
#include "base/io.h"

#include <dirent.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_FILE_BYTES = 1 << 20,
};

static const char *const built_in[] = {"worker/policies/research.json", "worker/policies/strict.json"};

struct loader {
    struct policy_set set;
    struct error *err;
};

static void set_put(struct policy_set *set, struct policy *policy) {
    for (size_t i = 0; i < set->count; i++) {
        if (strcmp(set->items[i]->name, policy->name) == 0) {
            policy_free(set->items[i]);
            set->items[i] = policy;
            return;
        }
    }
    set->items = xrealloc(set->items, (set->count + 1) * sizeof(struct policy *));
    set->items[set->count++] = policy;
}

struct names policy_python_builtins(void) {
    struct policy *research;
    struct error err;
    if (policy_parse(embedded(built_in[0]), &research, &err) < 0)
        abort(); /* it is compiled in */
    struct names all = research->builtins;
    research->builtins = (struct names){0};
    for (size_t i = 0; i < research->forbidden_calls.count; i++)
        names_add(&all, research->forbidden_calls.items[i], "");
    policy_free(research);
    return all;
}

static int check_builtins(struct loader *loader, const char *key, const struct names *names) {
    CLEANUP(names_free) struct names known = policy_python_builtins();
    for (size_t i = 0; i < names->count; i++)
        if (!names_have(&known, names->items[i]))
            return fail(loader->err, EINVAL, "\"%s\": \"%.200s\" is not a builtin; did you mean \"%s\"?", key,
                        names->items[i], names_nearest(&known, names->items[i]));
    return 0;
}

static int load_built_in(struct loader *loader, const char *path) {
    struct policy *policy;
    int r = policy_read(&(struct policy_source){.json = embedded(path), .default_name = ""}, &loader->set,
                        &policy, loader->err);
    if (r == 0)
        set_put(&loader->set, policy);
    return r;
}

static bool ends_in_json(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, ".json") == 0;
}

static int load_text(struct loader *loader, const char *path, struct span json) {
    const char *slash = strrchr(path, '/');
    CLEANUP(free_pointer) char *stem = xstrdup(slash ? slash + 1 : path);
    if (ends_in_json(stem))
        stem[strlen(stem) - strlen(".json")] = '\0';
    CLEANUP(free_pointer) char *folder = xstrdup(path);
    struct policy *policy;
    int r =
        policy_read(&(struct policy_source){json, stem, dirname(folder)}, &loader->set, &policy, loader->err);
    if (r < 0)
        return r;
    r = check_builtins(loader, "builtins", &policy->builtins);
    if (r == 0)
        r = check_builtins(loader, "forbidden_calls", &policy->forbidden_calls);
    if (r < 0)
        policy_free(policy);
    else
        set_put(&loader->set, policy);
    return r;
}

static int load_file(struct loader *loader, const char *path) {
    CLEANUP(buf_free) struct buf json = {0};
    int r = read_file(path, MAX_FILE_BYTES, &json);
    if (r < 0)
        return fail(loader->err, EINVAL, "cannot read the policy %s: %s", path,
                    r == -EFBIG ? "it is over 1 MiB" : strerror(-r));
    r = load_text(loader, path, buf_span(&json));
    return r < 0 ? fail(loader->err, -r, "%s: %s", path, loader->err->text) : 0;
}

static int is_policy_file(const struct dirent *entry) {
    return entry->d_name[0] != '.' && ends_in_json(entry->d_name);
}

/* Loads them in order, except that a file waits for the one that it extends. */
static int load_files(struct loader *loader, struct names *paths) {
    for (size_t i = 0; i < paths->count;) {
        int r = load_file(loader, paths->items[i]);
        if (r == 0) {
            names_remove(paths, paths->items[i]);
            i = 0;
        } else if (r != -ENOENT || ++i == paths->count) {
            return -EINVAL;
        }
    }
    return 0;
}

static int list_files(const char *path, struct names *paths, struct error *err) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode)) {
        names_add(paths, path, "");
        return 0;
    }
    struct dirent **entries;
    int count = scandir(path, &entries, is_policy_file, alphasort);
    if (count < 0)
        return fail(err, EINVAL, "cannot read the policies in %s: %s", path, strerror(errno));
    for (int i = 0; i < count; i++) {
        CLEANUP(free_pointer) char *file = xasprintf("%s/%s", path, entries[i]->d_name);
        names_add(paths, file, "");
        free(entries[i]);
    }
    free(entries);
    return 0;
}

int policy_set_load(const char *const *paths, size_t path_count, struct policy_set *ret, struct error *err) {
    struct loader loader = {.err = err};
    CLEANUP(names_free) struct names files = {0};
    int r = 0;
    for (size_t i = 0; i < COUNT_OF(built_in) && r == 0; i++)
        r = load_built_in(&loader, built_in[i]);
    for (size_t i = 0; i < path_count && r == 0; i++)
        r = list_files(paths[i], &files, err);
    if (r == 0)
        r = load_files(&loader, &files);
    if (r < 0)
        policy_set_free(&loader.set);
    else
        *ret = loader.set;
    return r;
}

void policy_set_free(struct policy_set *set) {
    for (size_t i = 0; i < set->count; i++)
        policy_free(set->items[i]);
    free(set->items);
    *set = (struct policy_set){0};
}

const struct policy *policy_set_find(const struct policy_set *set, const char *name, struct error *err) {
    for (size_t i = 0; i < set->count; i++)
        if (strcmp(set->items[i]->name, name) == 0)
            return set->items[i];
    CLEANUP(buf_free) struct buf known = {0};
    for (size_t i = 0; i < set->count; i++)
        buf_printf(&known, "%s%s", i > 0 ? ", " : "", set->items[i]->name);
    error_set(err, "there is no policy \"%.200s\"; the policies are: %s", name, buf_str(&known));
    return NULL;
}
