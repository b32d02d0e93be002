/* Which system calls reach the kernel. Any other raises SIGSYS, and refusals.h answers it.
 *
 * Compiling a filter costs the kernel time by the instruction, so there are two. The zygote loads the long
 * one, which its cells inherit. Each cell adds a short one, which takes away what only a zygote needs. */
#pragma once

#include "base/error.h"

/* As prlimit64's fifth argument, which the kernel ignores, lets a change of limits through the filter. It is
 * no secret: the kernel refuses to raise a hard limit anyway, and the filter only serves to name the attempt.
 */
#define FILTER_LIMIT_PASS 0x70616464L

int filter_prepare(struct error *err);
int filter_enter(struct error *err);

/* Calls `each` with the number and name of those calls in `names`, separated by spaces, that exist on this
 * architecture, until it gives a negative result. */
int filter_each_call(const char *names, int (*each)(int number, const char *name, const void *context),
                     const void *context);
