#include "cli/options/settings.h"

#include "base/io.h"
#include "cli/options/suggest.h"
#include "cli/options/tables.h"
#include "schemas/field.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_CONFIG_BYTES = 1 << 20,
};

struct settings {
    const char *path;
    json_t *by_name; /* the file's values, under their options' names */
};

static void list_settings(struct strings *names) {
    const struct option *option;
    for (const struct command *const *command = commands; *command; command++)
        for (size_t i = 0; (option = command_option(*command, i)); i++)
            if (option->setting)
                strings_add(names, option->name);
}

static int refuse_key(const struct settings *settings, const char *key, const char *meant,
                      struct error *err) {
    struct shown shown = field_show_text(span_of(key));
    if (meant)
        return fail(err, EINVAL, "%s: unknown setting %s; did you mean \"%s\"?", settings->path, shown.text,
                    meant);
    return fail(err, EINVAL, "%s: unknown setting %s; settings are the options that --help marks with *",
                settings->path, shown.text);
}

static int adopt_keys(struct settings *settings, json_t *file, struct error *err) {
    CLEANUP(strings_free) struct strings names = {0};
    list_settings(&names);
    const char *key;
    json_t *value;
    json_object_foreach(file, key, value) {
        CLEANUP(free_pointer) char *name = xstrdup(key);
        for (char *letter = name; (letter = strchr(letter, '_'));)
            *letter = '-';
        if (strings_find(&names, span_of(name)) == names.count)
            return refuse_key(settings, key, suggest_name(span_of(name), &names), err);
        if (json_object_get(settings->by_name, name))
            return fail(err, EINVAL, "%s: \"%s\" is set twice", settings->path, name);
        json_object_set(settings->by_name, name, value);
    }
    return 0;
}

/* Jansson's own message quotes the file, and so may quote a password. */
static const char *describe_fault(const json_error_t *fault) {
    switch (json_error_code(fault)) {
    case json_error_premature_end_of_input:
        return "the file ends too soon";
    case json_error_end_of_input_expected:
        return "more text follows the object";
    case json_error_duplicate_key:
        return "a key is given twice";
    case json_error_invalid_utf8:
        return "the text is not UTF-8";
    case json_error_numeric_overflow:
        return "a number is too large";
    default:
        return "look there for a missing or extra comma, quote, colon or bracket";
    }
}

static int read_config(struct settings *settings, struct error *err) {
    CLEANUP(buf_free) struct buf text = {0};
    int result = read_file(settings->path, MAX_CONFIG_BYTES, &text);
    if (result < 0)
        return fail(err, EINVAL, "cannot read the config file %s: %s", settings->path, strerror(-result));
    json_error_t fault;
    json_auto_t *file =
        json_loadb(buf_str(&text), text.len, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (!file)
        return fail(err, EINVAL, "%s:%d:%d: not valid JSON: %s", settings->path, fault.line, fault.column,
                    describe_fault(&fault));
    if (!json_is_object(file))
        return fail(err, EINVAL, "%s must hold one JSON object of settings", settings->path);
    return adopt_keys(settings, file, err);
}

static const char *variable_text(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

int settings_load(const char *path, struct settings **ret, struct error *err) {
    struct settings *settings = xmalloc(sizeof *settings);
    *settings = (struct settings){path, json_object()};
    if (settings->path && read_config(settings, err) < 0) {
        settings_free(&settings);
        return -EINVAL;
    }
    *ret = settings;
    return 0;
}

void settings_free(struct settings **settings) {
    if (*settings)
        json_decref((*settings)->by_name);
    free_pointer(settings);
}

char *settings_variable(const struct option *option) {
    char *name = xasprintf("PADDOCK_%s", option->name);
    for (char *letter = name; *letter; letter++)
        *letter = *letter == '-' ? '_' : (char)toupper((unsigned char)*letter);
    return name;
}

static int read_switch(const char *variable, const char *text, struct strings *values, struct error *err) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) != 0)
            continue;
        if (i % 2)
            strings_add(values, "");
        return 0;
    }
    return fail(err, EINVAL, "%s must be 1 or 0, not %s", variable, field_show_text(span_of(text)).text);
}

static bool add_scalar(struct strings *values, const char *key, const json_t *value) {
    CLEANUP(buf_free) struct buf text = {0};
    if (key)
        buf_printf(&text, "%s=", key);
    if (json_is_string(value))
        buf_add_str(&text, json_string_value(value));
    else if (json_is_integer(value))
        buf_printf(&text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        buf_printf(&text, "%.15g", json_real_value(value));
    else
        return false;
    strings_add(values, buf_str(&text));
    return true;
}

/* A list gives one value each; an object gives KEY=VALUE each. */
static bool add_several(struct strings *values, json_t *several) {
    size_t index;
    const char *key;
    json_t *value;
    bool sound = true;
    json_array_foreach(several, index, value) {
        sound &= add_scalar(values, NULL, value);
    }
    json_object_foreach(several, key, value) {
        sound &= add_scalar(values, key, value);
    }
    return sound;
}

static int read_key(const struct settings *settings, const struct option *option, struct strings *values,
                    struct error *err) {
    json_t *value = json_object_get(settings->by_name, option->name);
    if (!value || json_is_null(value))
        return 0;
    if (!option->value) {
        if (!json_is_boolean(value))
            return fail(err, EINVAL, "%s: \"%s\" must be true or false", settings->path, option->name);
        if (json_is_true(value))
            strings_add(values, "");
        return 0;
    }
    bool several = option->repeats && (json_is_array(value) || json_is_object(value));
    if (several ? add_several(values, value) : add_scalar(values, NULL, value))
        return 0;
    return fail(err, EINVAL, "%s: \"%s\" must be a string or a number%s", settings->path, option->name,
                option->repeats ? ", or a list or an object of those" : "");
}

int settings_get(const struct settings *settings, const struct option *option, struct strings *values,
                 struct error *err) {
    CLEANUP(free_pointer) char *variable = settings_variable(option);
    const char *text = variable_text(variable);
    if (!text)
        return read_key(settings, option, values, err);
    if (!option->value)
        return read_switch(variable, text, values, err);
    if (option->repeats)
        strings_add_split(values, text);
    else
        strings_add(values, text);
    return 0;
}
