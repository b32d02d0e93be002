/* Forking the zygote. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Call it once, after the imports. Fails where a library has left a thread running. */
int fork_prepare(struct error *err);

/* Lets other threads run for up to `patience_ms`, and says whether they have all ended. */
bool fork_await_threads(int64_t patience_ms);

/* Like fork(), but the child is our parent's, and a failure gives a negative errno. */
pid_t fork_sibling(void);
