#include "cli/options/tables.h"

const struct option common_options[] = {
    {"redis", "URL", "redis://, rediss://, redis+sentinel:// or unix:///path", .setting = true},
    {"queue", "NAME", "the queue (default: default)", .setting = true},
    {"config", "FILE", "a JSON file of settings (or PADDOCK_CONFIG)"},
    {"json", NULL, "print JSON"},
    {"help", NULL, "show this help"},
    {"version", NULL, "show the version"},
    {0},
};

const struct option *command_option(const struct command *command, size_t index) {
    size_t tables = command ? COUNT_OF(command->options) : 0;
    for (size_t table = 0; table <= tables; table++)
        for (const struct option *option = table < tables ? command->options[table] : common_options;
             option && option->name; option++)
            if (index-- == 0)
                return option;
    return NULL;
}
