/* Runs `python -m paddock._cli`, which does all that needs pandas, as a child process. Its stderr is ours. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/string_list.h"

#include <sys/types.h>

struct pandas_process {
    pid_t pid;
    int input;
    int output;
};

enum pandas_pipes {
    PANDAS_PIPE_INPUT = 1,  /* else it reads our stdin */
    PANDAS_PIPE_OUTPUT = 2, /* else it writes our stdout */
};

/* Replaces this process with one of our Python modules, and so returns only on failure. The module's one
 * argument is a descriptor from which it reads `plan`, which may hold a password. */
int pandas_become(const char *module, struct span plan, struct error *err);

/* `words` follow the module's name, and end with NULL. Starting it early hides the import of pandas. */
int pandas_start(struct pandas_process *pandas, const char *const *words, enum pandas_pipes pipes,
                 struct error *err);

/* Feeds it `input`, collects `output` (NULL unless piped) and waits. Gives its exit status; where that is not
 * 0, the user has been told why. */
int pandas_finish(struct pandas_process *pandas, struct span input, struct buf *output);

/* Ends one that turned out not to be needed. */
void pandas_cancel(struct pandas_process *pandas);
