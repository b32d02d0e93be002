/* The policies that a worker offers: the built-in ones, and an operator's files. */
#include "worker/policies/document.h"

#include "base/embedded.h"
#include "base/io.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_FILE_BYTES = 1 << 20,
};

static const char *const built_in[] = {"worker/policies/research.json", "worker/policies/strict.json",
                                       "worker/policies/script.json"};

struct file {
    char *path, *folder, *stem;
    struct buf json;
    char *name, *parent;
    bool loaded;
};

struct loader {
    struct policy_set set;
    struct file *files;
    size_t file_count;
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

static struct policy_source source_of(const struct file *file) {
    return (struct policy_source){buf_span(&file->json), file->stem, file->folder};
}

static int add_file(struct loader *loader, const char *path) {
    loader->files = xrealloc(loader->files, (loader->file_count + 1) * sizeof *loader->files);
    struct file *file = &loader->files[loader->file_count++];
    const char *slash = strrchr(path, '/');
    *file = (struct file){
        .path = xstrdup(path),
        .folder = slash ? span_dup(span_at(path, (size_t)(slash - path))) : xstrdup("."),
        .stem = xstrdup(slash ? slash + 1 : path),
    };
    if (ends_in_json(file->stem))
        file->stem[strlen(file->stem) - strlen(".json")] = '\0';
    int r = read_file(path, MAX_FILE_BYTES, &file->json);
    if (r < 0)
        return fail(loader->err, EINVAL, "cannot read the policy %s: %s", path,
                    r == -EFBIG ? "it is over 1 MiB" : strerror(-r));
    struct policy_source source = source_of(file);
    policy_peek(&source, &file->name, &file->parent);
    return 0;
}

static void file_free(struct file *file) {
    free(file->path);
    free(file->folder);
    free(file->stem);
    buf_free(&file->json);
    free(file->name);
    free(file->parent);
}

static int is_policy_file(const struct dirent *entry) {
    return entry->d_name[0] != '.' && ends_in_json(entry->d_name);
}

static int add_path(struct loader *loader, const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return add_file(loader, path);
    struct dirent **entries;
    int count = scandir(path, &entries, is_policy_file, alphasort);
    if (count < 0)
        return fail(loader->err, EINVAL, "cannot read the policies in %s: %s", path, strerror(errno));
    int r = 0;
    for (int i = 0; i < count; i++) {
        CLEANUP(free_pointer) char *file = xasprintf("%s/%s", path, entries[i]->d_name);
        if (r == 0)
            r = add_file(loader, file);
        free(entries[i]);
    }
    free(entries);
    return r;
}

static int load_file(struct loader *loader, const struct file *file) {
    struct policy_source source = source_of(file);
    struct policy *policy = NULL;
    int r = policy_read(&source, &loader->set, &policy, loader->err);
    if (r == 0)
        r = check_builtins(loader, "builtins", &policy->builtins);
    if (r == 0)
        r = check_builtins(loader, "forbidden_calls", &policy->forbidden_calls);
    if (r < 0) {
        policy_free(policy);
        return fail(loader->err, EINVAL, "%s: %s", file->path, loader->err->text);
    }
    set_put(&loader->set, policy);
    return 0;
}

/* A file waits for all that define its parent. Else desk.json would miss what research.json takes away from
 * the built-in policy, merely because it sorts first. */
static bool must_wait(const struct loader *loader, const struct file *file) {
    for (size_t i = 0; i < loader->file_count; i++) {
        const struct file *other = &loader->files[i];
        bool same_name = strcmp(other->name, file->name) == 0;
        if (!other->loaded && (same_name ? other < file : strcmp(other->name, file->parent) == 0))
            return true;
    }
    return false;
}

static int load_next(struct loader *loader) {
    const char *waiting = "";
    for (size_t i = 0; i < loader->file_count; i++) {
        struct file *file = &loader->files[i];
        if (file->loaded)
            continue;
        if (!must_wait(loader, file)) {
            file->loaded = true;
            return load_file(loader, file);
        }
        waiting = file->path;
    }
    return fail(loader->err, EINVAL, "%s: \"extends\" leads round in a circle", waiting);
}

int policy_set_load(const char *const *paths, size_t path_count, struct policy_set *ret, struct error *err) {
    struct loader loader = {.err = err};
    int r = 0;
    for (size_t i = 0; i < COUNT_OF(built_in) && r == 0; i++)
        r = load_built_in(&loader, built_in[i]);
    for (size_t i = 0; i < loader.set.count; i++)
        loader.set.items[i]->is_built_in = true;
    for (size_t i = 0; i < path_count && r == 0; i++)
        r = add_path(&loader, paths[i]);
    for (size_t i = 0; i < loader.file_count && r == 0; i++)
        r = load_next(&loader);
    for (size_t i = 0; i < loader.file_count; i++)
        file_free(&loader.files[i]);
    free(loader.files);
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
