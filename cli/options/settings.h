/* Where a setting comes from when no flag gives it: its PADDOCK_* variable, and then the config file. */
#pragma once

#include "base/string_list.h"
#include "cli/command.h"

struct settings;

/* Reads the config file, unless `path` is NULL. One file serves all
 * commands, so a key is an error only where no command has such a setting. */
int settings_load(const char *path, struct settings **ret, struct error *err);
void settings_free(struct settings **settings);

/* Adds the option's values, if it has any, in the form that flags give them. */
int settings_get(const struct settings *settings, const struct option *option, struct strings *values,
                 struct error *err);

/* "PADDOCK_CACHE_DIR" for --cache-dir. To be freed. */
char *settings_variable(const struct option *option);
