/* A command, and the arguments that it was given.
 *
 * Each file cli/commands/NAME.c defines `const struct command command_NAME`; the build lists them. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "queue/redis/conn.h"
#include "schemas/limits.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_NOT_OK = 1,
    EXIT_USAGE = 2,
    EXIT_UNAVAILABLE = 3,
};

struct option {
    const char *name; /* without the dashes; NULL ends a table */
    /* Its value's name in the help, or NULL for a flag. A leading ~ is expanded in a FILE, DIR or PATH. */
    const char *value;
    const char *help;
    bool repeats;
    bool setting; /* where no flag gives it, PADDOCK_NAME does, and then the config file's "name" */
};

struct args;

struct command {
    const char *name;
    const char *usage;   /* after "paddock ", one form a line */
    const char *summary; /* one line */
    /* Tables of options, so that commands can share one. --redis, --queue, --config, --json and --help are
     * every command's. */
    const struct option *options[4];
    int (*run)(const struct args *args); /* gives the exit status */
};

/* Sorted by name, and ended by NULL. */
extern const struct command *const commands[];

/* An option that the command lacks reads as not given. One that does not repeat keeps its last value. */

/* The words after the command's name that are no options. NULL past the last. */
size_t args_word_count(const struct args *args);
const char *args_word(const struct args *args, size_t index);

bool args_flag(const struct args *args, const char *name);
const char *args_text(const struct args *args, const char *name); /* NULL where not given */
const char *const *args_all(const struct args *args, const char *name, size_t *ret_count);

/* These leave `*value` alone where the option is not given. */
int args_int(const struct args *args, const char *name, int64_t least, int64_t most, int64_t *value,
             struct error *err);
int args_real(const struct args *args, const char *name, double least, double most, double *value,
              struct error *err);
int args_limits(const struct args *args, struct limits *limits, struct error *err); /* each --limit K=V */

/* Checked before the command runs. The Redis is redis://localhost where none is given. */
const char *args_queue(const struct args *args);
const char *args_url(const struct args *args); /* with its secrets */
const struct endpoint *args_endpoint(const struct args *args);

/* A connection to them, which lives as long as `args`. */
struct conn *args_conn(const struct args *args);

/* Prints "paddock: " and the message on stderr, as text, and gives `status`. */
int complain(enum exit_status status, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same for a failed call: EXIT_UNAVAILABLE for conn_call's failures, else EXIT_USAGE. */
int complain_error(int result, const struct error *err);
