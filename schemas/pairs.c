#include "schemas/pairs.h"

#include "schemas/wire.h"

struct buf *pairs_set(struct pairs *pairs, struct span key) {
    size_t i = strings_find(&pairs->keys, key);
    if (i == pairs->keys.count) {
        strings_take(&pairs->keys, span_dup(key));
        pairs->values = xrealloc(pairs->values, (i + 1) * sizeof *pairs->values);
        pairs->values[i] = (struct buf){0};
    }
    pairs->values[i].len = 0;
    return &pairs->values[i];
}

struct buf *pairs_at(struct pairs *pairs, const char *key) {
    return pairs_set(pairs, span_of(key));
}

void pairs_put(struct buf *out, const struct pairs *pairs) {
    wire_put_map(out, pairs->keys.count);
    for (size_t i = 0; i < pairs->keys.count; i++) {
        wire_put_str(out, pairs->keys.items[i]);
        wire_put_packed(out, buf_span(&pairs->values[i]));
    }
}

void pairs_free(struct pairs *pairs) {
    for (size_t i = 0; i < pairs->keys.count; i++)
        buf_free(&pairs->values[i]);
    free_pointer(&pairs->values);
    strings_free(&pairs->keys);
}
