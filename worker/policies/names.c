#include "worker/policies/names.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

ssize_t names_find(const struct names *names, struct span name) {
    for (size_t i = 0; i < names->count; i++)
        if (span_is(name, names->items[i]))
            return (ssize_t)i;
    return -1;
}

bool names_have(const struct names *names, const char *name) {
    return names_find(names, span_of(name)) >= 0;
}

void names_add(struct names *names, const char *name, const char *advice) {
    ssize_t at = names_find(names, span_of(name));
    if (at >= 0) {
        free(names->advice[at]);
        names->advice[at] = xstrdup(advice);
        return;
    }
    names->items = xrealloc(names->items, (names->count + 1) * sizeof *names->items);
    names->advice = xrealloc(names->advice, (names->count + 1) * sizeof *names->advice);
    names->items[names->count] = xstrdup(name);
    names->advice[names->count++] = xstrdup(advice);
}

bool names_remove(struct names *names, const char *name) {
    ssize_t at = names_find(names, span_of(name));
    if (at < 0)
        return false;
    free(names->items[at]);
    free(names->advice[at]);
    size_t after = --names->count - (size_t)at;
    memmove(names->items + at, names->items + at + 1, after * sizeof *names->items);
    memmove(names->advice + at, names->advice + at + 1, after * sizeof *names->advice);
    return true;
}

const char *names_nearest(const struct names *names, const char *word) {
    return text_nearest(span_of(word), (const char *const *)names->items, names->count);
}

void names_join(const struct names *names, struct buf *out) {
    for (size_t i = 0; i < names->count; i++)
        buf_printf(out, "%s%s", i > 0 ? ", " : "", names->items[i]);
}

bool names_equal(const struct names *a, const struct names *b) {
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (strcmp(a->items[i], b->items[i]) != 0)
            return false;
    return true;
}

void names_free(struct names *names) {
    for (size_t i = 0; i < names->count; i++) {
        free(names->items[i]);
        free(names->advice[i]);
    }
    free(names->items);
    free(names->advice);
    *names = (struct names){0};
}
