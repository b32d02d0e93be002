/* The interpreter keeps counters inside the bytecode that it runs, so a cell copies a page for nearly every
 * function that it calls. This moves the functions that jobs are likely to call onto few pages. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Fails where it is not safe to replace a function's code in this interpreter. Call it before the others. */
int bytecode_check(struct error *err);

/* While it is on, the Python functions that are called are noted. It must be off when the zygote forks. */
void bytecode_watch(bool on);

/* Gives each of them a new copy of its code. The copies lie side by side, in the order of first use. Fails
 * where none was copied. */
int bytecode_gather(struct error *err);
