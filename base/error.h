/* A function that can fail returns a negative errno and says why in a `struct error`, in words for the user.
 */
#pragma once

#include "base/alloc.h"

#include <errno.h>

struct error {
    char text[1024];
};

/* Sets the text, cut at a character boundary where it is too long. The arguments may include `err->text`. */
void error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* `return fail(err, EINVAL, "…")`. A macro, so that analysers see that the result is negative. */
#define fail(err, code, ...) (error_set((err), __VA_ARGS__), error_code(code))

/* The same for a failed system call: appends ": " and errno's meaning, and gives -errno. */
#define fail_errno(err, ...) error_code(error_set_errno((err), __VA_ARGS__))

int error_set_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

static inline int error_code(int code) {
    return code > 0 ? -code : -EIO;
}
