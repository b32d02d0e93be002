/* A policy: what a job may name, import and use. docs/policies.md describes the files. */
#pragma once

#include "base/hash.h"
#include "schemas/limits.h"
#include "worker/policies/names.h"

enum {
    /* As many as can have their usual 8 MB stacks within the built-in memory limit. */
    POLICY_DEFAULT_THREADS = 240,
};

struct policy {
    char *name;
    char *description;
    char *json;       /* the whole policy, with `extends` resolved, as policy_parse reads it */
    struct hash hash; /* of `json` */
    bool is_built_in; /* Otherwise an operator's file gave it. */

    struct limits limits; /* all four: a job's defaults, and the most that it may ask for */
    double scratch_mb;
    int64_t scratch_files;
    int64_t threads; /* the most that a job may have at once, counting its main thread */

    bool scan;      /* false switches that layer off */
    bool whitelist; /* the same */

    bool allow_unlisted;               /* A module or builtin that no list names is allowed. */
    bool classes;                      /* whether class statements are allowed */
    struct names imports;              /* modules, each with all that lies under it */
    struct names forbidden_imports;    /* the longest match in either list decides */
    struct names builtins;             /* the whitelist */
    struct names forbidden_calls;      /* builtins that are left out, with advice */
    struct names forbidden_attributes; /* on any object */
    struct names on_demand_words; /* text that suggests `preload_on_demand`, besides its packages' names */

    /* The environment. Policies that agree on all of it share zygotes. */
    struct names preload;           /* modules that every zygote imports */
    struct names preload_on_demand; /* modules for a second zygote, started when a job first needs one */
    struct names python_path;       /* folders added to sys.path, and readable */
    struct names read_paths;        /* further files and folders that a cell may read */
};

struct policy_set {
    struct policy **items;
    size_t count;
};

/* The built-in policies, then those in `paths`: files, or folders of *.json. A later one may extend or
 * replace an earlier one. */
int policy_set_load(const char *const *paths, size_t path_count, struct policy_set *ret, struct error *err);
void policy_set_free(struct policy_set *set);

/* NULL, and an error that lists the policies there are, where `name` is none of them. */
const struct policy *policy_set_find(const struct policy_set *set, const char *name, struct error *err);

/* Reads back a policy's `json`. */
int policy_parse(struct span json, struct policy **ret, struct error *err);
void policy_free(struct policy *policy);

/* The builtins that a policy can list: those that the built-in `research` allows or forbids. To be freed. */
struct names policy_python_builtins(void);

bool policy_same_environment(const struct policy *a, const struct policy *b);

/* Whether `code` looks as if it needs `preload_on_demand`, judged by its text alone, in microseconds: it
 * names one of those packages, or a pandas method that imports one, such as `.plot`. A miss only costs time.
 */
bool policy_wants_full(const struct policy *policy, struct span code);

enum import_verdict {
    IMPORT_ALLOWED,
    IMPORT_UNLISTED,
    IMPORT_FORBIDDEN,
};

/* Judges `import module`, or `from module import member` where `member` is present. Unless that is allowed,
 * the advice is set: what to do instead. It is "" where a rule gives none. */
enum import_verdict policy_judge_import(const struct policy *policy, struct span module, struct span member,
                                        const char **ret_advice);
