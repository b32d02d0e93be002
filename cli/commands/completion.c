/* Shell completion, written from the commands' own tables. */
#include "base/string_list.h"
#include "cli/options/args.h"
#include "cli/options/help.h"

#include <stdio.h>
#include <string.h>

static void print_joined(const struct strings *words, const char *between) {
    for (size_t i = 0; i < words->count; i++)
        printf("%s%s", i ? between : "", words->items[i]);
}

/* The lower-case words that follow the command's name in its usage, as in "frame put NAME" or "completion
 * a|b". */
static void list_actions(struct strings *out, const struct command *command) {
    struct span form;
    for (const char *usage = command->usage; help_next_form(&usage, &form);) {
        const char *rest = (const char *)form.data + strlen(command->name);
        for (char before = ' '; *rest == before && rest[1] >= 'a' && rest[1] <= 'z'; before = '|') {
            struct span word = span_at(rest + 1, strspn(rest + 1, "abcdefghijklmnopqrstuvwxyz-"));
            if (strings_find(out, word) == out->count)
                strings_take(out, span_dup(word));
            rest += 1 + word.len;
        }
    }
}

static void print_command_names(const char *between) {
    for (const struct command *const *command = commands; *command; command++)
        printf("%s%s", command == commands ? "" : between, (*command)->name);
}

/* For the inside of single quotes. `special` are the characters that the reader wants after a backslash. */
static void print_quoted(const char *text, const char *special) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf(strchr(special, *text) ? "\\%c" : "%c", *text);
    }
}

static void print_bash_case(const struct command *command) {
    CLEANUP(strings_free) struct strings actions = {0};
    CLEANUP(strings_free) struct strings flags = {0};
    CLEANUP(strings_free) struct strings valued = {0};
    const struct option *option;
    for (size_t i = 0; (option = command_option(command, i)); i++)
        strings_take(option->value ? &valued : &flags, xasprintf("--%s", option->name));
    printf("    %s)\n        words='", command ? command->name : "*");
    if (command)
        list_actions(&actions, command);
    else
        print_command_names(" ");
    print_joined(&actions, " ");
    fputs("'\n        flags='", stdout);
    print_joined(&flags, " ");
    fputs("'\n        valued='", stdout);
    print_joined(&valued, " ");
    puts("'\n        ;;");
}

static void print_bash(void) {
    fputs("_paddock() {\n"
          "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
          "    local word command= words flags valued\n"
          "    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
          "        case $word in ",
          stdout);
    print_command_names("|");
    puts(") command=$word && break ;; esac\n    done\n    case $command in");
    for (const struct command *const *command = commands; *command; command++)
        print_bash_case(*command);
    print_bash_case(NULL);
    puts("    esac\n"
         "    COMPREPLY=()\n"
         "    if [[ \" $valued = \" == *\" $previous \"* ]]; then\n"
         "        return\n"
         "    elif [[ $current == -* ]]; then\n"
         "        mapfile -t COMPREPLY < <(compgen -W \"$flags $valued\" -- \"$current\")\n"
         "    elif [[ -z $command || $previous == \"$command\" ]]; then\n"
         "        mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
         "    fi\n"
         "}\n"
         "complete -o default -F _paddock paddock");
}

static void print_zsh_options(const struct command *command) {
    const struct option *option;
    for (size_t i = 0; (option = command_option(command, i)); i++) {
        printf(" \\\n            '%s--%s%s[", option->repeats ? "*" : "", option->name,
               option->value ? "=" : "");
        print_quoted(option->help, "[]\\");
        fputs(option->value ? "]:" : "]", stdout);
        print_quoted(option->value ? option->value : "", ":\\");
        fputs(option->value ? ":{compset -P \"*=\"; _files}'" : "'", stdout);
    }
}

static void print_zsh(void) {
    fputs("#compdef paddock\n\n_paddock() {\n    local state line\n    local -a names=(", stdout);
    for (const struct command *const *command = commands; *command; command++) {
        printf("\n        '%s:", (*command)->name);
        print_quoted((*command)->summary, "");
        putchar('\'');
    }
    fputs("\n    )\n    _arguments -C", stdout);
    print_zsh_options(NULL);
    puts(" \\\n            '1:command:{_describe command names}' '*::word:->words'\n"
         "    [[ $state == words ]] || return\n    case $words[1] in");
    for (const struct command *const *command = commands; *command; command++) {
        CLEANUP(strings_free) struct strings actions = {0};
        list_actions(&actions, *command);
        printf("    %s)\n        _arguments", (*command)->name);
        print_zsh_options(*command);
        fputs(actions.count ? " '1:action:(" : "", stdout);
        print_joined(&actions, " ");
        printf("%s '*:file:_files'\n        ;;\n", actions.count ? ")'" : "");
    }
    puts("    esac\n}\n\n"
         "if [[ $funcstack[1] == _paddock ]]; then _paddock \"$@\"; else compdef _paddock paddock; fi");
}

static void end_fish_line(const char *description) {
    fputs(" -d '", stdout);
    print_quoted(description, "\\");
    puts("'");
}

static void print_fish_options(const struct command *command) {
    const struct option *option;
    for (size_t i = 0; (option = command_option(command, i)) && !(command && option == common_options); i++) {
        fputs("complete -c paddock", stdout);
        if (command)
            printf(" -n '__fish_seen_subcommand_from %s'", command->name);
        printf(" -l %s%s", option->name, option->value ? " -r" : "");
        end_fish_line(option->help);
    }
}

static void print_fish(void) {
    print_fish_options(NULL);
    for (const struct command *const *command = commands; *command; command++) {
        fputs("complete -c paddock -f -n 'not __fish_seen_subcommand_from ", stdout);
        print_command_names(" ");
        printf("' -a %s", (*command)->name);
        end_fish_line((*command)->summary);
        print_fish_options(*command);
        CLEANUP(strings_free) struct strings actions = {0};
        list_actions(&actions, *command);
        if (actions.count == 0)
            continue;
        printf(
            "complete -c paddock -f -n '__fish_seen_subcommand_from %s; and not __fish_seen_subcommand_from ",
            (*command)->name);
        print_joined(&actions, " ");
        fputs("' -a '", stdout);
        print_joined(&actions, " ");
        puts("'");
    }
}

static int run(const struct args *args) {
    static const struct {
        const char *name;
        void (*print)(void);
    } targets[] = {
        {"bash", print_bash}, {"zsh", print_zsh}, {"fish", print_fish}, {"man", help_print_manual}};
    for (size_t i = 0; i < COUNT_OF(targets) && args_word_count(args) == 1; i++) {
        if (strcmp(args_word(args, 0), targets[i].name) == 0) {
            targets[i].print();
            return EXIT_DONE;
        }
    }
    return complain(EXIT_USAGE, "completion takes one word: bash, zsh, fish or man");
}

const struct command command_completion = {
    .name = "completion",
    .usage = "completion bash|zsh|fish\ncompletion man",
    .summary = "Print a shell's completion script, or the manual page",
    .run = run,
};
