#include "cli/options/args.h"

#include "base/home.h"
#include "base/text.h"
#include "cli/options/settings.h"
#include "cli/options/suggest.h"
#include "schemas/field.h"
#include "schemas/job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct args {
    const struct command *command;
    struct strings words;
    struct strings *given; /* one per command_option(). A flag that is set holds one empty value. */
    size_t option_count;
    struct endpoint *endpoint;
    struct conn *conn;
};

static int option_index(const struct command *command, struct span name) {
    const struct option *option;
    for (int i = 0; (option = command_option(command, (size_t)i)); i++)
        if (span_is(name, option->name))
            return i;
    return -1;
}

static bool is_option(const char *word) {
    return word[0] == '-' && word[1];
}

/* "name" of "--name" or "--name=value", or the name that a short option stands for. */
static struct span option_name(const char *word) {
    if (strcmp(word, "-h") == 0)
        return span_of("help");
    if (strcmp(word, "-c") == 0)
        return span_of("code");
    word += word[1] == '-' ? 2 : 0;
    return span_at(word, strcspn(word, "="));
}

/* The place of the first word that `command` would not read as an option or its value, or of the first option
 * that it does not know. */
static size_t skip_options(const struct command *command, const char *const *words, size_t count) {
    size_t i = 0;
    for (; i < count && is_option(words[i]); i++) {
        if (strcmp(words[i], "--") == 0)
            return i + 1;
        int index = option_index(command, option_name(words[i]));
        if (index < 0)
            break;
        i += command_option(command, (size_t)index)->value && !strchr(words[i], '=');
    }
    return i;
}

static bool looks_like_code_file(const char *word) {
    const char *ending = strrchr(word, '.');
    struct stat facts;
    return (ending && strcmp(ending, ".py") == 0) || (stat(word, &facts) == 0 && S_ISREG(facts.st_mode));
}

static int refuse_command(const char *word, const struct strings *names, struct error *err) {
    struct shown shown = field_show_text(span_of(word));
    if (looks_like_code_file(word))
        return fail(err, EINVAL, "unknown command %s; to run that file, use `paddock run %s`", shown.text,
                    word);
    const char *meant = suggest_name(span_of(word), names);
    if (meant)
        return fail(err, EINVAL, "unknown command %s; did you mean `%s`?", shown.text, meant);
    return fail(err, EINVAL, "unknown command %s; `paddock --help` lists the commands", shown.text);
}

/* Only a command knows which of its options take a value, so each is asked whether the line names it. */
static int find_command(const char *const *words, size_t count, const struct command **ret,
                        struct error *err) {
    CLEANUP(strings_free) struct strings names = {0};
    for (const struct command *const *command = commands; *command; command++) {
        size_t place = skip_options(*command, words, count);
        strings_add(&names, (*command)->name);
        if (place < count && strcmp(words[place], (*command)->name) == 0) {
            *ret = *command;
            return 0;
        }
    }
    size_t place = skip_options(NULL, words, count);
    if (place < count && !is_option(words[place]))
        return refuse_command(words[place], &names, err);
    /* An unknown option stands first. Guess the command, so that the right options are suggested. */
    for (*ret = NULL; place < count && !*ret; place++)
        for (const struct command *const *command = commands; *command; command++)
            if (strcmp(words[place], (*command)->name) == 0)
                *ret = *command;
    return 0;
}

static int refuse_option(const struct args *args, const char *word, struct error *err) {
    CLEANUP(strings_free) struct strings names = {0};
    for (size_t i = 0; i < args->option_count; i++)
        strings_add(&names, command_option(args->command, i)->name);
    /* The message leaves out the option's value, which may be a password. */
    struct span shown = text_cut(span_at(word, strcspn(word, "=")), 64);
    const char *meant = suggest_name(option_name(word), &names);
    if (meant)
        return fail(err, EINVAL, "unknown option %.*s; did you mean --%s?", SPAN_ARGS(shown), meant);
    return fail(err, EINVAL, "unknown option %.*s; `paddock %s%s--help` lists the options", SPAN_ARGS(shown),
                args->command ? args->command->name : "", args->command ? " " : "");
}

/* Gives how many words it used. `next` is NULL at the end of the line. */
static int take_option(struct args *args, const char *word, const char *next, struct error *err) {
    int index = option_index(args->command, option_name(word));
    if (index < 0)
        return refuse_option(args, word, err);
    const struct option *option = command_option(args->command, (size_t)index);
    const char *equals = strchr(word, '=');
    if (!option->value && equals)
        return fail(err, EINVAL, "--%s takes no value", option->name);
    if (option->value && !equals && (!next || strncmp(next, "--", 2) == 0))
        return fail(err, EINVAL, "--%s needs a value: --%s %s", option->name, option->name, option->value);
    if (!option->repeats)
        strings_free(&args->given[index]);
    strings_add(&args->given[index], !option->value ? "" : equals ? equals + 1 : next);
    return option->value && !equals ? 2 : 1;
}

static int take_words(struct args *args, const char *const *words, size_t count, struct error *err) {
    bool options_ended = false, named = false;
    for (size_t i = 0; i < count;) {
        int used = 1;
        if (!options_ended && strcmp(words[i], "--") == 0)
            options_ended = true;
        else if (!options_ended && is_option(words[i]))
            used = take_option(args, words[i], i + 1 < count ? words[i + 1] : NULL, err);
        else if (named)
            strings_take(&args->words, home_expand(words[i])); /* only a path can start with ~ */
        else
            named = true;
        if (used < 0)
            return used;
        i += (size_t)used;
    }
    return 0;
}

int args_parse(const char *const *words, size_t count, struct args **ret, struct error *err) {
    CLEANUP(args_free) struct args *args = xcalloc(1, sizeof *args);
    if (find_command(words, count, &args->command, err) < 0)
        return -EINVAL;
    while (command_option(args->command, args->option_count))
        args->option_count++;
    args->given = xcalloc(args->option_count, sizeof *args->given);
    if (take_words(args, words, count, err) < 0)
        return -EINVAL;
    *ret = args;
    args = NULL;
    return 0;
}

const struct command *args_command(const struct args *args) {
    return args->command;
}

static bool takes_path(const struct option *option) {
    struct span value = span_of(option->value);
    return span_is(value, "FILE") || span_is(value, "DIR") || span_is(value, "PATH");
}

static void expand_homes(struct strings *paths) {
    for (size_t i = 0; i < paths->count; i++) {
        CLEANUP(free_pointer) char *typed = paths->items[i];
        paths->items[i] = home_expand(typed);
    }
}

/* Where the variable names the file, it is recorded as --config, so that commands see one expanded path. */
static int load_config(struct args *args, struct settings **ret, struct error *err) {
    struct strings *config = &args->given[option_index(args->command, span_of("config"))];
    const char *variable = getenv("PADDOCK_CONFIG");
    if (config->count == 0 && variable && *variable)
        strings_add(config, variable);
    expand_homes(config);
    return settings_load(args_text(args, "config"), ret, err);
}

int args_settle(struct args *args, struct error *err) {
    CLEANUP(settings_free) struct settings *settings = NULL;
    if (load_config(args, &settings, err) < 0)
        return -EINVAL;
    for (size_t i = 0; i < args->option_count; i++) {
        const struct option *option = command_option(args->command, i);
        if (option->setting && args->given[i].count == 0 &&
            settings_get(settings, option, &args->given[i], err) < 0)
            return -EINVAL;
        if (takes_path(option))
            expand_homes(&args->given[i]);
    }
    if (!job_name_is_valid(span_of(args_queue(args))))
        return fail(err, EINVAL, "--queue must be " JOB_NAME_RULE ", not %s",
                    field_show_text(span_of(args_queue(args))).text);
    if (endpoint_parse(args_url(args), &args->endpoint, err) < 0)
        return -EINVAL;
    args->conn = conn_new(args->endpoint, args_queue(args));
    return 0;
}

void args_free(struct args **variable) {
    struct args *args = *variable;
    if (!args)
        return;
    if (args->conn)
        conn_free(args->conn);
    if (args->endpoint)
        endpoint_free(args->endpoint);
    for (size_t i = 0; i < args->option_count; i++)
        strings_free(&args->given[i]);
    free(args->given);
    strings_free(&args->words);
    free_pointer(variable);
}

size_t args_word_count(const struct args *args) {
    return args->words.count;
}

const char *args_word(const struct args *args, size_t index) {
    return index < args->words.count ? args->words.items[index] : NULL;
}

const char *const *args_all(const struct args *args, const char *name, size_t *ret_count) {
    int index = option_index(args->command, span_of(name));
    *ret_count = index < 0 ? 0 : args->given[index].count;
    return index < 0 ? NULL : strings_view(&args->given[index]);
}

const char *args_text(const struct args *args, const char *name) {
    size_t count;
    const char *const *values = args_all(args, name, &count);
    return count ? values[count - 1] : NULL;
}

bool args_flag(const struct args *args, const char *name) {
    return args_text(args, name);
}

int args_int(const struct args *args, const char *name, int64_t least, int64_t most, int64_t *value,
             struct error *err) {
    const char *text = args_text(args, name);
    if (!text)
        return 0;
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < least || number > most)
        return fail(err, EINVAL, "--%s must be a whole number from %" PRId64 " to %" PRId64 ", not %s", name,
                    least, most, field_show_text(span_of(text)).text);
    *value = number;
    return 0;
}

int args_real(const struct args *args, const char *name, double least, double most, double *value,
              struct error *err) {
    const char *text = args_text(args, name);
    if (!text)
        return 0;
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !(number >= least && number <= most))
        return fail(err, EINVAL, "--%s must be a number from %.10g to %.10g, not %s", name, least, most,
                    field_show_text(span_of(text)).text);
    *value = number;
    return 0;
}

int args_limits(const struct args *args, struct limits *limits, struct error *err) {
    size_t count;
    const char *const *settings = args_all(args, "limit", &count);
    for (size_t i = 0; i < count; i++)
        if (limits_parse_setting(settings[i], limits, err) < 0)
            return -EINVAL;
    return 0;
}

const char *args_queue(const struct args *args) {
    const char *queue = args_text(args, "queue");
    return queue ? queue : "default";
}

const struct endpoint *args_endpoint(const struct args *args) {
    return args->endpoint;
}

const char *args_url(const struct args *args) {
    const char *url = args_text(args, "redis");
    return url ? url : "redis://localhost";
}

struct conn *args_conn(const struct args *args) {
    return args->conn;
}
