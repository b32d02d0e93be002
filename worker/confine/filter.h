/* Which system calls reach the kernel. Any other raises SIGSYS, and refusals.h answers it.
 *
 * Compiling a filter costs the kernel time by the instruction, so there are two. The zygote loads the long
 * one, which its cells inherit. Each cell adds a short one, which takes away what only a zygote needs. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* As prlimit64's fifth argument, which the kernel ignores, lets a change of limits through the filter. It is
 * no secret: the kernel refuses to raise a hard limit anyway, and the filter only serves to name the attempt.
 */
#define FILTER_LIMIT_PASS 0x70616464L

/* As the sixth argument, these let a chain cell's own SIGSYS handler make a call that was stopped: one that
 * takes a path, and a signal, which then goes to the supervisor. Neither is a secret. */
#define FILTER_PATH_PASS 0x70616464706174L
#define FILTER_SIGNAL_PASS 0x70616464736967L

/* `redirected` names the calls that a chain cell is to stop unless they carry FILTER_PATH_PASS. */
int filter_prepare(const char *redirected, struct error *err);
int filter_enter(struct error *err);

/* In place of filter_enter, for the first cell of a family. `*ret_listener` is as for confine_chain_cell. */
int filter_enter_chain(bool may_fork, int *ret_listener, struct error *err);

/* Calls `each` with the number and name of those calls in `names`, separated by spaces, that exist on this
 * architecture, until it gives a negative result. */
int filter_each_call(const char *names, int (*each)(int number, const char *name, const void *context),
                     const void *context);
