/* Forking the zygote. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Call it once, after the imports. Fails where a library has left a thread running. */
int fork_prepare(struct error *err);

/* Like fork(), but the child is our parent's, and a failure gives a negative errno. */
pid_t fork_sibling(void);
