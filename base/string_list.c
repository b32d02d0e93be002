#include "base/string_list.h"

#include <stdlib.h>

void strings_take(struct strings *list, char *text) {
    list->items = xrealloc(list->items, (list->count + 2) * sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strings_add(struct strings *list, const char *text) {
    strings_take(list, xstrdup(text));
}

void strings_add_split(struct strings *list, const char *text) {
    int depth = 0;
    bool quoted = false;
    const char *start = text;
    for (; *text; text++) {
        if (quoted && *text == '\\' && text[1]) {
            text++;
        } else if (*text == '"') {
            quoted = !quoted;
        } else if (!quoted && *text == ',' && depth <= 0) {
            strings_take(list, span_dup(span_at(start, (size_t)(text - start))));
            start = text + 1;
        } else if (!quoted) {
            depth += (*text == '[' || *text == '{') - (*text == ']' || *text == '}');
        }
    }
    strings_add(list, start);
}

size_t strings_find(const struct strings *list, struct span text) {
    size_t i = 0;
    while (i < list->count && !span_is(text, list->items[i]))
        i++;
    return i;
}

const char *const *strings_view(const struct strings *list) {
    return (const char *const *)list->items;
}

void strings_free(struct strings *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}
