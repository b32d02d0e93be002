/* msgpack on the wire. All that comes from Redis or from a cell is read here, so bounds are checked once.
 *
 * The reader allocates nothing and trusts no length. msgpack-c's own unpacker does both, so it only packs. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <time.h>

enum wire_type {
    WIRE_NIL, /* also a missing key, and extension 0, which is how msgpackr sends `undefined` */
    WIRE_BOOL,
    WIRE_INT,
    WIRE_BIG_UINT, /* past INT64_MAX: `integer` holds the bits */
    WIRE_FLOAT,
    WIRE_STR,
    WIRE_BIN,
    WIRE_EXT,
    WIRE_ARRAY,
    WIRE_MAP,
};

struct wire_item {
    enum wire_type type;
    struct span raw;  /* the whole encoding, fit to copy into another message; absent for a missing key */
    struct span body; /* the bytes of a str, bin or ext; the packed members of an array or map */
    uint32_t count;   /* members of an array, pairs of a map */
    int64_t integer;  /* an int, a bool as 0 or 1, or an ext's type */
    double real;      /* a float, or an int as a float */
};

/* Checks that `bytes` is exactly one value, at most `max_depth` containers deep, with valid UTF-8 in its
 * strings, with timestamps that wire_timestamp accepts, and with map keys that are strings and distinct. */
int wire_check(struct span bytes, int max_depth, struct error *err);

/* The same, but a key may be any scalar, as in a job's `params`. */
int wire_check_scalar_keys(struct span bytes, int max_depth, struct error *err);

/* Takes one whole value off the front of `rest`. False at the end, or where the bytes are broken. Safe on
 * unchecked input. To walk a container: `for (struct span rest = item.body; wire_next(&rest, &member);)`. */
bool wire_next(struct span *rest, struct wire_item *ret);

/* The same, but of a container it takes only the count, so that repeating it visits every value at any depth.
 * It sets neither `raw` nor a container's `body`. */
bool wire_step(struct span *rest, struct wire_item *item);

/* Takes a key and its value off the front of a map's body. */
bool wire_next_pair(struct span *rest, struct wire_item *key, struct wire_item *value);

/* What follows a map's count, however broken it is further on; absent unless `bytes` start as a map does. */
struct span wire_open_map(struct span bytes);

/* The first value in `bytes`; nil where they are broken. */
struct wire_item wire_read(struct span bytes);

/* The value under `key`; nil where `map` is no map or lacks it. */
struct wire_item wire_get(struct wire_item map, const char *key);

/* The text under `key`; absent unless it is a str. */
struct span wire_get_str(struct wire_item map, const char *key);

static inline bool wire_is_number(struct wire_item item) {
    return item.type == WIRE_INT || item.type == WIRE_BIG_UINT || item.type == WIRE_FLOAT;
}

/* Reads msgpack's timestamp extension, which is how JavaScript sends a Date. False for any other value, and
 * for a time outside the years 1 to 9999, which Python cannot hold. */
bool wire_timestamp(struct wire_item item, struct timespec *ret);

/* "a string", "a map" and so on, for messages. */
const char *wire_type_name(enum wire_type type);

void wire_put_nil(struct buf *out);
void wire_put_bool(struct buf *out, bool value);
void wire_put_int(struct buf *out, int64_t value);
void wire_put_float(struct buf *out, double value);

/* These three write a str, and are the one place where bytes that are not UTF-8 are repaired. A NULL `text`
 * gives nil. The last keeps at most `limit` bytes. */
void wire_put_str(struct buf *out, const char *text);
void wire_put_text(struct buf *out, struct span text);
void wire_put_text_within(struct buf *out, struct span text, size_t limit);

void wire_put_bin(struct buf *out, struct span bytes);
void wire_put_array(struct buf *out, size_t count);
void wire_put_map(struct buf *out, size_t count);
void wire_put_packed(struct buf *out, struct span packed); /* copies a packed value; empty gives nil */
