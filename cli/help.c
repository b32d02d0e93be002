#include "cli/help.h"

#include "cli/args.h"

#include <string.h>

enum {
    HELP_COLUMN = 28,
    LINE_WIDTH = 100,
};

bool help_next_form(const char **usage, struct span *ret) {
    *ret = span_at(*usage, strcspn(*usage, "\n"));
    *usage += ret->len + ((*usage)[ret->len] == '\n');
    return ret->len > 0;
}

/* Goes on from `column`, breaking lines between words. */
static void print_wrapped(FILE *to, int column, const char *text) {
    for (bool first = true; *text; first = false) {
        int len = (int)strcspn(text, " ");
        if (first ? column >= HELP_COLUMN - 1 : column + 1 + len > LINE_WIDTH) {
            fputc('\n', to);
            column = 0;
        }
        column += fprintf(to, "%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", len, text);
        text += len + (text[len] == ' ');
    }
    fputc('\n', to);
}

static void print_options(FILE *to, const struct command *command) {
    const struct option *option;
    for (size_t i = 0; (option = command_option(command, i)); i++) {
        if (option == common_options || i == 0)
            fprintf(to, "\n%s:\n", option == common_options ? "Options of every command" : "Options");
        int column = fprintf(to, "  --%s%s%s%s", option->name, option->value ? " " : "",
                             option->value ? option->value : "", option->setting ? " *" : "");
        CLEANUP(free_pointer) char *text = xasprintf("%s%s", option->help, option->repeats ? " (repeats)" : "");
        print_wrapped(to, column, text);
    }
    fputs("\n* Also a setting: a variable such as PADDOCK_REDIS gives it, or else a key of the config file.\n", to);
}

void help_print(FILE *to, const struct command *command) {
    if (command) {
        struct span form;
        const char *label = "Usage:";
        for (const char *usage = command->usage; help_next_form(&usage, &form); label = "")
            fprintf(to, "%-6s paddock %.*s\n", label, SPAN_ARGS(form));
        fprintf(to, "\n%s\n", command->summary);
    } else {
        fputs("paddock: " PADDOCK_SUMMARY "\n\nUsage: paddock COMMAND [OPTIONS]\n\nCommands:\n", to);
        for (const struct command *const *each = commands; *each; each++)
            fprintf(to, "  %-12s%s\n", (*each)->name, (*each)->summary);
    }
    print_options(to, command);
    if (!command)
        fputs("\nExit status: " PADDOCK_EXIT_STATUSES ".\n`paddock COMMAND --help` describes a command.\n", to);
}
