/* Runs the pandas glue, `python -m paddock._cli`, as a child process. Its stderr is ours. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/string_list.h"

#include <sys/types.h>

struct glue {
    pid_t pid;
    int input;
    int output;
};

enum glue_pipes {
    GLUE_PIPE_INPUT = 1,  /* else it reads our stdin */
    GLUE_PIPE_OUTPUT = 2, /* else it writes our stdout */
};

/* Adds the words that run one of our Python modules, as `python -m` does. */
void glue_add_python(struct strings *argv, const char *module);

/* `words` follow the module's name, and end with NULL. Starting it early hides the import of pandas. */
int glue_start(struct glue *glue, const char *const *words, enum glue_pipes pipes, struct error *err);

/* Feeds it `input`, collects `output` (NULL unless piped) and waits. Gives its exit status; where that is not
 * 0, the user has been told why. */
int glue_finish(struct glue *glue, struct span input, struct buf *output);

/* Ends one that turned out not to be needed. */
void glue_cancel(struct glue *glue);
