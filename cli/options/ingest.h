/* Reading a market data file, for the commands that take one. */
#pragma once

#include "cli/command.h"
#include "cli/pandas.h"

/* The flags that settle what a file leaves open (docs/files.md). A refusal names them, so every command that
 * reads a file offers them. */
extern const struct option ingest_options[];

/* Starts reading `path` ("-" is stdin) with those flags. pandas_finish then gives the frame's bytes. */
int ingest_start(struct pandas_process *pandas, const struct args *args, const char *path, struct error *err);

/* The same for several files or folders, which become one frame. `paths` ends with NULL. */
int ingest_start_all(struct pandas_process *pandas, const struct args *args, const char *const *paths,
                     struct error *err);
