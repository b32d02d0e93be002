/* What --help prints, and the manual page. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

/* The list of commands where `command` is NULL. */
void help_print(FILE *to, const struct command *command);

/* All commands, in roff, on stdout. */
void help_print_manual(void);

/* Takes the next form off the front of a command's `usage`. False at the end. */
bool help_next_form(const char **usage, struct span *ret);
