/* Turning the command line into a command and its `struct args`. Commands need only cli/command.h. */
#pragma once

#include "cli/options/tables.h"

/* Reads `words`, which must outlive the result. It names no command where the line has no word but options.
 */
int args_parse(const char *const *words, size_t count, struct args **ret, struct error *err);
const struct command *args_command(const struct args *args);

/* Fills in settings from the environment and the config file, and checks the queue and the Redis URL. */
int args_settle(struct args *args, struct error *err);

void args_free(struct args **args);
