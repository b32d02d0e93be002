#include "cli/options/suggest.h"

#include "base/text.h"

#include <string.h>

enum {
    LETTERS_PER_MISTAKE = 3,
    SHORTEST_ABBREVIATION = 3,
};

static bool swaps_two_letters(struct span word, const char *name) {
    if (word.len != strlen(name))
        return false;
    const char *typed = (const char *)word.data;
    size_t i = 0;
    while (i + 2 < word.len && typed[i] == name[i])
        i++;
    return word.len >= 2 && typed[i] == name[i + 1] && typed[i + 1] == name[i] &&
           memcmp(typed + i + 2, name + i + 2, word.len - i - 2) == 0;
}

static bool abbreviates(struct span word, const char *name) {
    return word.len >= SHORTEST_ABBREVIATION && strncmp(name, (const char *)word.data, word.len) == 0;
}

const char *suggest_name(struct span word, const struct strings *names) {
    const char *nearest = text_nearest(word, strings_view(names), names->count);
    if (!nearest)
        return NULL;
    size_t longer = word.len > strlen(nearest) ? word.len : strlen(nearest);
    if (text_distance(word, nearest) * LETTERS_PER_MISTAKE <= longer)
        return nearest;
    for (size_t i = 0; i < names->count; i++)
        if (swaps_two_letters(word, names->items[i]) || abbreviates(word, names->items[i]))
            return names->items[i];
    return NULL;
}
