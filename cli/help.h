/* What --help prints. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

#define PADDOCK_SUMMARY "run model-written Python on market data, confined and in milliseconds"
#define PADDOCK_EXIT_STATUSES \
    "0 done, 1 a job was not ok, 2 wrong usage or input, 3 Redis or the worker is unavailable"

/* The list of commands where `command` is NULL. */
void help_print(FILE *to, const struct command *command);

/* Takes the next form off the front of a command's `usage`. False at the end. */
bool help_next_form(const char **usage, struct span *ret);
