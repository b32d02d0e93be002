/* Reading one field of a map that a user wrote. Each error names the field, as `name`, and the cause. */
#pragma once

#include "schemas/wire.h"

/* A value as a message shows it: "\"text\"", "42", "a map". Short, and with control characters escaped. */
struct shown {
    char text[320];
};

struct shown field_show(struct wire_item value);
struct shown field_show_text(struct span text);

/* Fails with "`name` must be `expected`, not …". */
int field_refuse(const char *name, const char *expected, struct wire_item value, struct error *err);

/* The place of `key` among the `names` of a map's fields. An unknown key fails, naming the nearest one.
 * `where` is the map's own name, or NULL for the job itself. */
int field_find(struct wire_item key, const char *where, const char *const *names, size_t count,
               struct error *err);

/* The place of `value` among `choices`. */
int field_choice(struct wire_item value, const char *name, const char *const *choices, size_t count,
                 struct error *err);

/* A float that is a whole number counts too, since that is how JavaScript sends integers past 32 bits. */
int field_int(struct wire_item value, const char *name, int64_t least, int64_t most, int64_t *ret,
              struct error *err);
