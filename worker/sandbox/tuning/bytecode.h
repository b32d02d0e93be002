/* The interpreter keeps counters inside the bytecode that it runs, so a cell copies a page for nearly every
 * function that it calls. This moves the functions that jobs are likely to call onto few pages. */
#pragma once

#include <stdbool.h>

/* While it is on, the Python functions that are called are noted. It must be off when the zygote forks. */
void bytecode_watch(bool on);

/* Gives each of them a new copy of its code. The copies lie side by side, in the order of first use. */
void bytecode_gather(void);
