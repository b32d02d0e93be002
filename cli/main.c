#include "base/string_list.h"
#include "cli/options/args.h"
#include "cli/options/help.h"
#include "cli/render/output.h"

#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Any user of the host can read a process's arguments. This runs before they are parsed, so it covers every
 * URL among them. */
static void wipe_secrets(char *word) {
    char *start = strstr(word, "://");
    if (!start)
        return;
    char *at = strrchr(start, '@'), *query = strchr(start, '?');
    if (query && strcasestr(query, "pass"))
        memset(query + 1, '*', strlen(query + 1));
    if (at)
        memset(start + 3, '*', (size_t)(at - start - 3));
}

/* Where one of them is closed, the first socket that we open would take its number. */
static void fill_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

static void ignore(int signal_number) {
}

static int dispatch(const struct strings *words) {
    struct error err;
    CLEANUP(args_free) struct args *args = NULL;
    if (args_parse(strings_view(words), words->count, &args, &err) < 0)
        return complain(EXIT_USAGE, "%s", err.text);
    const struct command *command = args_command(args);
    if (args_flag(args, "version")) {
        puts("paddock " PADDOCK_VERSION);
        return EXIT_DONE;
    }
    if (args_flag(args, "help") || !command) {
        help_print(args_flag(args, "help") ? stdout : stderr, command);
        return args_flag(args, "help") ? EXIT_DONE : EXIT_USAGE;
    }
    if (args_settle(args, &err) < 0)
        return complain(EXIT_USAGE, "%s", err.text);
    return command->run(args);
}

int main(int argc, char **argv) {
    CLEANUP(strings_free) struct strings words = {0};
    for (int i = 1; i < argc; i++) {
        strings_add(&words, i == 1 && strcmp(argv[i], "help") == 0 ? "--help" : argv[i]);
        wipe_secrets(argv[i]);
    }
    fill_standard_descriptors();
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the widths of characters in tables */
    /* A write to a closed pipe or socket fails, and we clean up. Unlike SIG_IGN, a handler ends at exec. */
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    signal(SIGCHLD, SIG_DFL); /* where it comes ignored, no child's exit status can be had */

    int status = dispatch(&words);
    struct error err;
    int result = output_flush(&err);
    return result < 0 && status == EXIT_DONE ? complain_error(result, &err) : status;
}
