/* A Redis and a worker for one command alone, which leave nothing behind. A process has at most one pair. */
#pragma once

#include "base/string_list.h"
#include "cli/command.h"

/* The worker's flags that a user may want to pass on. --limit is passed on too, where the command has it. */
extern const struct option private_options[];

/* Adds those that were given, in the form that `worker` and `local` take. */
void private_add_flags(struct strings *words, const struct args *args);

/* Starts both, and waits for neither. `slots` is the default for --slots, or 0 for the worker's own. From
 * here on, a signal that ends the process cleans up first. Call it before opening anything that a fork must
 * not hold. */
int private_start(const struct args *args, int slots, struct error *err);

/* The redis-server or valkey-server that private_start would run, to be freed, or NULL. */
char *private_find_redis(void);

const char *private_url(void);

/* These give -ECHILD where Redis or the worker has failed, and the user has been told why. */
int private_await_redis(struct endpoint **ret, struct error *err); /* the caller frees the endpoint */
int private_stop(void);                                            /* does nothing where there is no pair */

/* Has one byte to read once the worker is ready, and closes if the pair fails. */
int private_socket(void);
