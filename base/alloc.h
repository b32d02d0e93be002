/* Allocation that cannot fail, and cleanup attributes.
 *
 * Every size that comes from outside is checked against a limit before it reaches these functions, so a
 * failure means that the host is out of memory. The process aborts, and its leases carry its jobs elsewhere.
 */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *old, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

/* For CLEANUP: frees the pointer variable that `variable` points at, and sets it to NULL. */
void free_pointer(void *variable);
