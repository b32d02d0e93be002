/* What becomes of a system call that the filter stops: an errno, an event, or a harmless stand-in.
 *
 * This runs inside the cell and protects nothing. Whatever it does in a call's place passes the same filter.
 */
#pragma once

#include "base/error.h"
#include "worker/confine/options.h"

/* In the zygote, before the filter is loaded: takes over SIGSYS. */
int refusals_prepare(const struct confine_options *options, struct error *err);

/* In a cell, whose working folder is its scratch folder: refusals are reported from now on. */
int refusals_enter(struct error *err);
