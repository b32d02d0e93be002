#include "schemas/digest.h"

#include "schemas/wire.h"

#include <stdlib.h>
#include <string.h>

struct extent {
    size_t start, len;
};

static void put_canonical(struct buf *out, struct wire_item item);

static int compare_extents(const void *left, const void *right, void *bytes) {
    const struct extent *a = left, *b = right;
    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    return memcmp((uint8_t *)bytes + a->start, (uint8_t *)bytes + b->start, a->len);
}

static bool is_left_out_of_job(struct wire_item key, struct wire_item value) {
    return value.type == WIRE_NIL || span_is(key.body, "id") || span_is(key.body, "v") ||
           span_is(key.body, "live");
}

static void put_sorted_map(struct buf *out, struct wire_item map, bool is_job) {
    CLEANUP(buf_free) struct buf pairs = {0};
    CLEANUP(free_pointer) struct extent *extents = xcalloc(map.count + 1, sizeof *extents);
    size_t count = 0;
    for (struct wire_item key, value; wire_next_pair(&map.body, &key, &value);) {
        if (is_job && is_left_out_of_job(key, value))
            continue;
        size_t start = pairs.len;
        put_canonical(&pairs, key);
        put_canonical(&pairs, value);
        extents[count++] = (struct extent){start, pairs.len - start};
    }
    qsort_r(extents, count, sizeof *extents, compare_extents, pairs.data);
    wire_put_map(out, count);
    for (size_t i = 0; i < count; i++)
        buf_add(out, pairs.data + extents[i].start, extents[i].len);
}

static void put_canonical(struct buf *out, struct wire_item item) {
    switch (item.type) {
    case WIRE_MAP:
        put_sorted_map(out, item, false);
        break;
    case WIRE_ARRAY:
        wire_put_array(out, item.count);
        for (struct wire_item member; wire_next(&item.body, &member);)
            put_canonical(out, member);
        break;
    case WIRE_INT:
        wire_put_int(out, item.integer);
        break;
    case WIRE_FLOAT:
        wire_put_float(out, item.real);
        break;
    case WIRE_STR:
        wire_put_text(out, item.body);
        break;
    default:
        buf_add_span(out, item.raw);
    }
}

struct hash digest_value(struct span packed) {
    CLEANUP(buf_free) struct buf canonical = {0};
    put_canonical(&canonical, wire_read(packed));
    return hash_of(buf_span(&canonical));
}

struct hash digest_job(struct span message) {
    CLEANUP(buf_free) struct buf canonical = {0};
    put_sorted_map(&canonical, wire_read(message), true);
    return hash_of(buf_span(&canonical));
}
