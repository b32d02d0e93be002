/* Gives each process of a family its own folder under one shared name, as a mount namespace would if a worker
 * could count on having those. A chain cell's filter stops each call that takes a path, and this makes the
 * call again with the real path.
 *
 * This runs inside the cell and protects nothing. Whatever it does passes the same Landlock rules. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* In the zygote. */
void redirect_prepare(void);

/* The calls that must be stopped, separated by spaces. */
const char *redirect_calls(void);

/* In a family's first cell, whose working folder is the family's. */
int redirect_enter(struct error *err);

/* From the SIGSYS handler. Returns false for a call that is not this file's to make. */
bool redirect_call(int number, const long args[static 6], long *ret);
