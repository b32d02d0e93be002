/* What the libFuzzer targets share. Besides memory errors, each looks for a broken promise of its parser. */
#pragma once

#include "base/text.h"
#include "schemas/wire.h"

#include <stdio.h>
#include <stdlib.h>

/* Unlike assert, it stays in every kind of build. */
#define REQUIRE(condition) require((condition), #condition)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "broken promise: %s\n", what);
    abort();
}

static inline bool is_absent_or_within(struct span part, struct span whole) {
    return !part.data || (part.data >= whole.data && part.data + part.len <= whole.data + whole.len);
}

static inline bool is_sound(struct span packed, enum wire_type type) {
    struct error err;
    return wire_check(packed, 128, &err) == 0 && wire_read(packed).type == type;
}

static inline bool explains(const struct error *err) {
    return err->text[0] && text_is_utf8(span_of(err->text));
}
