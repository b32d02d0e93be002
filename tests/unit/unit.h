/* cmocka, with what it needs in front of it. This header comes first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include "base/buf.h"

#include <string.h>

/* A literal as a span, NUL bytes and all. */
#define BYTES(literal) span_at((literal), sizeof(literal) - 1)

/* Shows the whole text where the words are missing. */
#define assert_mentions(text, words) assert_string_equal(strstr((text), (words)) ? (words) : (text), (words))
