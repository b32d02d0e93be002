/* Which options a command has. */
#pragma once

#include "cli/command.h"

/* The options of every command. */
extern const struct option common_options[];

/* Walks a command's own options and then the common ones: NULL past the last. `command` may be NULL. */
const struct option *command_option(const struct command *command, size_t index);
