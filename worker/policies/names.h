/* A list of distinct names, in the order in which they were added. Starts as {0}. */
#pragma once

#include "base/buf.h"

#include <sys/types.h>

struct names {
    char **items;
    size_t count;
    char **advice; /* for each item of a list of rules, what to do instead; else "" */
};

/* Where `name` is, or -1. */
ssize_t names_find(const struct names *names, struct span name);
bool names_have(const struct names *names, const char *name);

/* A name that is there already keeps its place, and takes the new advice. */
void names_add(struct names *names, const char *name, const char *advice);
bool names_remove(struct names *names, const char *name);

/* NULL where the list is empty. */
const char *names_nearest(const struct names *names, const char *word);

/* Appends them with commas between. */
void names_join(const struct names *names, struct buf *out);
bool names_equal(const struct names *a, const struct names *b);
void names_free(struct names *names);
