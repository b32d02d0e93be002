/* The four limits of a job. */
#pragma once

#include "schemas/wire.h"

enum limit {
    LIMIT_MEMORY_MB,
    LIMIT_CPU_S,
    LIMIT_WALL_S,
    LIMIT_OUTPUT_MB,
    LIMIT_COUNT,
};

#define BYTES_PER_MB (1024.0 * 1024.0)

struct limits {
    double of[LIMIT_COUNT]; /* 0 where not given */
};

extern const char *const limit_names[LIMIT_COUNT]; /* "memory_mb", … */

/* Reads a `limits` map, or nil. Each value is a finite number above 0; an unknown key is an error. */
int limits_parse(struct wire_item map, struct limits *ret, struct error *err);

/* Sets one limit from text such as "wall_s=30". */
int limits_parse_setting(const char *setting, struct limits *limits, struct error *err);

/* Packs those that are given, as a map. */
void limits_put(struct buf *out, const struct limits *limits);

/* `base`, with those that `over` gives in their place. */
struct limits limits_overlay(struct limits base, struct limits over);

/* Fails, naming the limit and both figures, where `asked` gives one above `most`. */
int limits_within(const struct limits *asked, const struct limits *most, struct error *err);
