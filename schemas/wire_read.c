#include "schemas/wire.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    EXT_TIMESTAMP = -1,
    EXT_UNDEFINED = 0,
};

static bool take(struct span *rest, size_t len, struct span *ret) {
    if (len > rest->len)
        return false;
    *ret = span_at(rest->data, len);
    *rest = span_at(rest->data + len, rest->len - len);
    return true;
}

static bool take_uint(struct span *rest, size_t width, uint64_t *ret) {
    struct span bytes;
    if (!take(rest, width, &bytes))
        return false;
    *ret = 0;
    for (size_t i = 0; i < width; i++)
        *ret = *ret << 8 | bytes.data[i];
    return true;
}

/* The formats from 0xc0 to 0xdf: `width` bytes follow the tag, and hold the value, length or count. */
static const struct format {
    enum wire_type type;
    uint8_t width;
    uint8_t fixed_len;
    bool is_signed;
} formats[32] = {
    [0x00] = {WIRE_NIL},          [0x02] = {WIRE_BOOL},         [0x03] = {WIRE_BOOL},
    [0x04] = {WIRE_BIN, 1},       [0x05] = {WIRE_BIN, 2},       [0x06] = {WIRE_BIN, 4},
    [0x07] = {WIRE_EXT, 1},       [0x08] = {WIRE_EXT, 2},       [0x09] = {WIRE_EXT, 4},
    [0x0a] = {WIRE_FLOAT, 4},     [0x0b] = {WIRE_FLOAT, 8},     [0x0c] = {WIRE_INT, 1},
    [0x0d] = {WIRE_INT, 2},       [0x0e] = {WIRE_INT, 4},       [0x0f] = {WIRE_INT, 8},
    [0x10] = {WIRE_INT, 1, 0, 1}, [0x11] = {WIRE_INT, 2, 0, 1}, [0x12] = {WIRE_INT, 4, 0, 1},
    [0x13] = {WIRE_INT, 8, 0, 1}, [0x14] = {WIRE_EXT, 0, 1},    [0x15] = {WIRE_EXT, 0, 2},
    [0x16] = {WIRE_EXT, 0, 4},    [0x17] = {WIRE_EXT, 0, 8},    [0x18] = {WIRE_EXT, 0, 16},
    [0x19] = {WIRE_STR, 1},       [0x1a] = {WIRE_STR, 2},       [0x1b] = {WIRE_STR, 4},
    [0x1c] = {WIRE_ARRAY, 2},     [0x1d] = {WIRE_ARRAY, 4},     [0x1e] = {WIRE_MAP, 2},
    [0x1f] = {WIRE_MAP, 4},
};

static void set_int(struct wire_item *item, uint64_t bits, struct format format) {
    uint64_t sign = UINT64_C(1) << (format.width * 8 - 1);
    item->integer = (int64_t)(format.is_signed ? (bits ^ sign) - sign : bits);
    item->real = format.is_signed ? (double)item->integer : (double)bits;
    if (!format.is_signed && bits > INT64_MAX)
        item->type = WIRE_BIG_UINT;
}

static double float_from_bits(uint64_t bits, size_t width) {
    union {
        uint32_t narrow_bits;
        float narrow;
        uint64_t wide_bits;
        double wide;
    } pun;
    if (width == 4) {
        pun.narrow_bits = (uint32_t)bits;
        return pun.narrow;
    }
    pun.wide_bits = bits;
    return pun.wide;
}

static bool take_extension(struct span *rest, size_t len, struct wire_item *item) {
    uint64_t type;
    if (!take_uint(rest, 1, &type) || !take(rest, len, &item->body))
        return false;
    item->integer = (int64_t)(type ^ 0x80) - 0x80;
    if (item->integer == EXT_UNDEFINED && span_equal(item->body, span_at("\0", 1)))
        *item = (struct wire_item){.type = WIRE_NIL};
    return true;
}

bool wire_step(struct span *rest, struct wire_item *item) {
    uint64_t tag, number;
    struct format format;
    if (!take_uint(rest, 1, &tag) || tag == 0xc1)
        return false;
    if (tag < 0x80 || tag >= 0xe0) {
        format = (struct format){WIRE_INT, 1, 0, true};
        number = tag;
    } else if (tag < 0xc0) {
        format = (struct format){tag < 0x90 ? WIRE_MAP : tag < 0xa0 ? WIRE_ARRAY : WIRE_STR};
        number = tag & (tag < 0xa0 ? 15 : 31);
    } else {
        format = formats[tag - 0xc0];
        if (!take_uint(rest, format.width, &number))
            return false;
    }

    *item = (struct wire_item){.type = format.type};
    switch (format.type) {
    case WIRE_BOOL:
        item->integer = tag == 0xc3;
        return true;
    case WIRE_INT:
        set_int(item, number, format);
        return true;
    case WIRE_FLOAT:
        item->real = float_from_bits(number, format.width);
        return true;
    case WIRE_EXT:
        return take_extension(rest, number + format.fixed_len, item);
    case WIRE_STR:
    case WIRE_BIN:
        return take(rest, number, &item->body);
    case WIRE_ARRAY:
    case WIRE_MAP:
        item->count = (uint32_t)number;
        return true;
    default:
        return true;
    }
}

static uint64_t members(const struct wire_item *item) {
    return (uint64_t)item->count * (item->type == WIRE_MAP ? 2 : 1);
}

bool wire_next(struct span *rest, struct wire_item *ret) {
    struct span after = *rest;
    struct wire_item item, inner;
    if (!wire_step(&after, &item))
        return false;
    if (item.type == WIRE_ARRAY || item.type == WIRE_MAP) {
        struct span start = after;
        for (uint64_t left = members(&item); left > 0; left += members(&inner) - 1)
            if (left > after.len || !wire_step(&after, &inner))
                return false;
        item.body = span_at(start.data, start.len - after.len);
    }
    item.raw = span_at(rest->data, rest->len - after.len);
    *rest = after;
    *ret = item;
    return true;
}

bool wire_next_pair(struct span *rest, struct wire_item *key, struct wire_item *value) {
    return wire_next(rest, key) && wire_next(rest, value);
}

struct span wire_open_map(struct span bytes) {
    struct wire_item head;
    return wire_step(&bytes, &head) && head.type == WIRE_MAP ? bytes : (struct span){0};
}

struct wire_item wire_read(struct span bytes) {
    struct wire_item item = {0};
    wire_next(&bytes, &item);
    return item;
}

struct wire_item wire_get(struct wire_item map, const char *key) {
    struct wire_item name, value;
    struct span wanted = span_of(key);
    for (struct span rest = map.body; map.type == WIRE_MAP && wire_next_pair(&rest, &name, &value);)
        if (name.type == WIRE_STR && span_equal(name.body, wanted))
            return value;
    return (struct wire_item){0};
}

struct span wire_get_str(struct wire_item map, const char *key) {
    struct wire_item value = wire_get(map, key);
    return value.type == WIRE_STR ? value.body : (struct span){0};
}

bool wire_timestamp(struct wire_item item, struct timespec *ret) {
    static const int64_t start_of_year_1 = -62135596800, end_of_year_9999 = 253402300799;
    size_t len = item.body.len;
    uint64_t nanoseconds = 0, seconds = 0;
    if (item.type != WIRE_EXT || item.integer != EXT_TIMESTAMP || (len != 4 && len != 8 && len != 12))
        return false;
    /* The three forms are 32 bits of seconds, 30 of nanoseconds with 34 of seconds, and 32 with 64. */
    if (len == 12)
        take_uint(&item.body, 4, &nanoseconds);
    take_uint(&item.body, item.body.len, &seconds);
    if (len == 8) {
        nanoseconds = seconds >> 34;
        seconds &= (UINT64_C(1) << 34) - 1;
    }
    if (nanoseconds > 999999999 || (int64_t)seconds < start_of_year_1 || (int64_t)seconds > end_of_year_9999)
        return false;
    *ret = (struct timespec){(time_t)seconds, (long)nanoseconds};
    return true;
}

const char *wire_type_name(enum wire_type type) {
    static const char *const names[] = {
        [WIRE_NIL] = "nil",         [WIRE_BOOL] = "a boolean",
        [WIRE_INT] = "an integer",  [WIRE_BIG_UINT] = "an integer past 63 bits",
        [WIRE_FLOAT] = "a float",   [WIRE_STR] = "a string",
        [WIRE_BIN] = "binary data", [WIRE_EXT] = "an extension value",
        [WIRE_ARRAY] = "a list",    [WIRE_MAP] = "a map",
    };
    return names[type];
}

struct checker {
    struct span rest;
    size_t total;
    int max_depth;
    bool scalar_keys;
    struct buf keys; /* a `struct key` for each key of every map that is open */
    struct error *err;
};

struct key {
    enum wire_type type;
    int64_t integer;
    struct span bytes;
};

static int compare_keys(const void *left, const void *right) {
    const struct key *a = left, *b = right;
    if (a->type != b->type)
        return a->type < b->type ? -1 : 1;
    if (a->integer != b->integer)
        return a->integer < b->integer ? -1 : 1;
    if (a->bytes.len != b->bytes.len)
        return a->bytes.len < b->bytes.len ? -1 : 1;
    return a->bytes.len ? memcmp(a->bytes.data, b->bytes.data, a->bytes.len) : 0;
}

static int check_distinct(struct checker *checker, size_t count) {
    if (count == 0 || !checker->keys.data)
        return 0;
    checker->keys.len -= count * sizeof(struct key);
    struct key *keys = (void *)(checker->keys.data + checker->keys.len);
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++) {
        if (compare_keys(&keys[i - 1], &keys[i]) != 0)
            continue;
        if (keys[i].type != WIRE_STR)
            return fail(checker->err, EBADMSG, "a map has %s twice as a key", wire_type_name(keys[i].type));
        return fail(checker->err, EBADMSG, "a map has the key \"%.*s\" twice",
                    SPAN_ARGS(text_cut(keys[i].bytes, 64)));
    }
    return 0;
}

static int note_key(struct checker *checker, const struct wire_item *item, size_t offset) {
    bool is_container = item->type == WIRE_ARRAY || item->type == WIRE_MAP;
    if (checker->scalar_keys ? is_container : item->type != WIRE_STR)
        return fail(checker->err, EBADMSG, "the map key at byte %zu is %s, and must be a string%s", offset,
                    wire_type_name(item->type), checker->scalar_keys ? " or a number" : "");
    struct key key = {item->type, item->integer, item->body};
    if (item->type == WIRE_FLOAT)
        memcpy(&key.integer, &item->real, sizeof key.integer);
    buf_add(&checker->keys, &key, sizeof key);
    return 0;
}

static int check_value(struct checker *checker, int depth, bool is_key) {
    size_t offset = checker->total - checker->rest.len;
    struct wire_item item;
    if (!wire_step(&checker->rest, &item) || members(&item) > checker->rest.len)
        return fail(checker->err, EBADMSG, "it is not msgpack, or is cut short, at byte %zu", offset);
    if (item.type == WIRE_STR && !text_is_utf8(item.body))
        return fail(checker->err, EBADMSG, "the string at byte %zu is not valid UTF-8", offset);
    if (item.type == WIRE_EXT && item.integer == EXT_TIMESTAMP &&
        !wire_timestamp(item, &(struct timespec){0}))
        return fail(checker->err, EBADMSG, "the date at byte %zu is invalid, or outside the years 1 to 9999",
                    offset);
    if (is_key)
        return note_key(checker, &item, offset);
    if (item.type != WIRE_ARRAY && item.type != WIRE_MAP)
        return 0;
    if (depth >= checker->max_depth)
        return fail(checker->err, EBADMSG, "it is nested more than %d levels deep", checker->max_depth);
    for (uint64_t i = 0; i < members(&item); i++) {
        int result = check_value(checker, depth + 1, item.type == WIRE_MAP && i % 2 == 0);
        if (result < 0)
            return result;
    }
    return item.type == WIRE_MAP ? check_distinct(checker, item.count) : 0;
}

static int check_whole(struct span bytes, int max_depth, bool scalar_keys, struct error *err) {
    struct checker checker = {bytes, bytes.len, max_depth, scalar_keys, .err = err};
    int result = check_value(&checker, 0, false);
    buf_free(&checker.keys);
    if (result == 0 && checker.rest.len > 0)
        return fail(err, EBADMSG, "%zu stray bytes follow the first msgpack value", checker.rest.len);
    return result;
}

int wire_check(struct span bytes, int max_depth, struct error *err) {
    return check_whole(bytes, max_depth, false, err);
}

int wire_check_scalar_keys(struct span bytes, int max_depth, struct error *err) {
    return check_whole(bytes, max_depth, true, err);
}
