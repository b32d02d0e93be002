/* A policy: what a job may name, import and use. docs/policies.md describes the files. */
#pragma once

#include "base/hash.h"
#include "schemas/limits.h"

struct names {
    char **items;
    size_t count;
};

struct policy {
    char *name;
    char *json;       /* the whole policy, with `extends` resolved, as policy_parse reads it */
    struct hash hash; /* of `json` */

    struct limits limits; /* all four: a job's defaults, and the most that it may ask for */
    double scratch_mb;
    int64_t scratch_files;

    bool scan;      /* false switches that layer off */
    bool whitelist; /* the same */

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

bool policy_same_environment(const struct policy *a, const struct policy *b);

/* Whether `code` looks as if it needs `preload_on_demand`, judged by its text alone, in microseconds: it names
 * one of those packages, or a pandas method that imports one, such as `.plot`. A miss only costs time. */
bool policy_wants_full(const struct policy *policy, struct span code);
