#include "cli/options/help.h"

#include "cli/options/args.h"
#include "cli/options/settings.h"

#include <string.h>

#define SUMMARY "run model-written Python on market data, confined and in milliseconds"
#define EXIT_STATUSES                                                                                        \
    "0 done, 1 a job was not ok, 2 wrong usage or input, 3 Redis or the worker is unavailable"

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
        CLEANUP(free_pointer)
        char *text = xasprintf("%s%s", option->help, option->repeats ? " (repeats)" : "");
        print_wrapped(to, column, text);
    }
    fputs(
        "\n* Also a setting: a variable such as PADDOCK_REDIS gives it, or else a key of the config file.\n",
        to);
}

void help_print(FILE *to, const struct command *command) {
    if (command) {
        struct span form;
        const char *label = "Usage:";
        for (const char *usage = command->usage; help_next_form(&usage, &form); label = "")
            fprintf(to, "%-6s paddock %.*s\n", label, SPAN_ARGS(form));
        fprintf(to, "\n%s\n", command->summary);
    } else {
        fputs("paddock: " SUMMARY "\n\nUsage: paddock COMMAND [OPTIONS]\n\nCommands:\n", to);
        for (const struct command *const *each = commands; *each; each++)
            fprintf(to, "  %-12s%s\n", (*each)->name, (*each)->summary);
    }
    print_options(to, command);
    if (!command)
        fputs("\nExit status: " EXIT_STATUSES ".\n`paddock COMMAND --help` describes a command.\n", to);
}

/* The leading \& keeps a line that starts with a dot or an apostrophe from being a request. */
static void print_roff(struct span text) {
    fputs("\\&", stdout);
    for (size_t i = 0; i < text.len; i++) {
        char letter = (char)text.data[i];
        const char *escape = letter == '-' ? "\\-" : letter == '\\' ? "\\e" : letter == '`' ? "\\(ga" : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(letter);
    }
}

static void print_roff_option(const struct option *option) {
    fputs(".TP\n\\fB\\-\\-", stdout);
    print_roff(span_of(option->name));
    fputs(option->value ? " \\fI" : "", stdout);
    print_roff(span_of(option->value));
    fputs("\\fR\n", stdout);
    print_roff(span_of(option->help));
    CLEANUP(free_pointer) char *variable = settings_variable(option);
    printf("%s%s%s%s\n", option->repeats ? " (repeats)" : "", option->setting ? " [" : "",
           option->setting ? variable : "", option->setting ? "]" : "");
}

static void print_roff_command(const struct command *command) {
    struct span form;
    printf(".SS %s\n", command->name);
    for (const char *usage = command->usage; help_next_form(&usage, &form); puts("\n.br")) {
        fputs("\\fBpaddock\\fR ", stdout);
        print_roff(form);
    }
    print_roff(span_of(command->summary));
    puts(".");
    const struct option *option;
    for (size_t i = 0; (option = command_option(command, i)) != common_options; i++)
        print_roff_option(option);
}

void help_print_manual(void) {
    puts(".TH PADDOCK 1 \"\" \"paddock " PADDOCK_VERSION "\"\n.nh\n.ad l\n"
         ".SH NAME\npaddock \\- " SUMMARY "\n"
         ".SH SYNOPSIS\n\\fBpaddock\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n"
         ".SH DESCRIPTION\n"
         "An orchestrator pushes jobs to Redis. Workers run each in a confined process of its own, with "
         "pandas\n"
         "and the job's market data at hand, and push the reply.\n"
         ".SH OPTIONS\n"
         "Options may stand anywhere on the line. Where one names a variable in brackets, it is also a "
         "setting:\n"
         "that variable gives it, or else a key of the JSON config file. These belong to every command:");
    for (const struct option *option = common_options; option->name; option++)
        print_roff_option(option);
    puts(".SH COMMANDS");
    for (const struct command *const *command = commands; *command; command++)
        print_roff_command(*command);
    puts(".SH EXIT STATUS\n" EXIT_STATUSES ".");
}
