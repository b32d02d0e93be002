/* Content ids: "sha256:" and 64 hexadecimal digits. */
#pragma once

#include "base/buf.h"

#define HASH_PREFIX "sha256:"

struct hash {
    char text[sizeof HASH_PREFIX + 64];
};

struct hash hash_of(struct span bytes);

/* The same over bytes that arrive in parts. Finishing frees the hasher. */
struct hasher *hasher_new(void);
void hasher_add(struct hasher *hasher, struct span bytes);
struct hash hasher_finish(struct hasher *hasher);

/* Fills `ret` if `text` has the form of an id. */
bool hash_parse(struct span text, struct hash *ret);
