/* A growing list of strings, which it owns. Starts as {0}. Once it has one, `items` ends with NULL, as argv
 * does. */
#pragma once

#include "base/buf.h"

struct strings {
    char **items;
    size_t count;
};

void strings_take(struct strings *list, char *text); /* `text` is now the list's to free */
void strings_add(struct strings *list, const char *text);

/* Adds the parts of `text` between commas. A comma inside brackets or double quotes parts nothing. */
void strings_add_split(struct strings *list, const char *text);

/* The place of `text`, or the list's count where it is not there. */
size_t strings_find(const struct strings *list, struct span text);

const char *const *strings_view(const struct strings *list);
void strings_free(struct strings *list);
