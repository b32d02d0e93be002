#include "cli/options/ingest.h"

#include "base/string_list.h"

const struct option ingest_options[] = {
    {"sep", "CHAR", "the file's separator, or comma, tab, semicolon, pipe or space"},
    {"encoding", "NAME", "its text encoding, such as cp1252, gbk or shift_jis"},
    {"decimal", "MARK", "its decimal mark: . or ,"},
    {"header", "LINE", "the line of its column names; 0 if it has none"},
    {"names", "A,B,...", "names for all of its columns"},
    {"time-column", "NAME", "the column to index by; DATE,TIME for two; none for no index"},
    {"time-format", "FORMAT", "strptime codes, an epoch unit (s, ms, us, ns), or excel"},
    {"dayfirst", NULL, "01/02/2024 is 1 February"},
    {"monthfirst", NULL, "01/02/2024 is 2 January"},
    {"tz", "ZONE", "the zone of its times, such as America/New_York"},
    {"na", "TEXT", "one more mark of a missing value", .repeats = true},
    {"text", "COLUMN", "keep this column as text", .repeats = true},
    {"member", "NAME", "the part to read of a zip archive, workbook, JSON or HDF5 file"},
    {"skip-bad-rows", NULL, "leave out, and count, rows with no valid time or the wrong width"},
    {"pad-short-rows", NULL, "fill the last fields of short rows as missing"},
    {"symbol-from-name", NULL, "add a column `symbol` that holds each file's name"},
    {0},
};

/* As --name=value, since a value such as -999 would pass for a flag. */
static void add_option(struct strings *words, const struct args *args, const struct option *option) {
    if (!option->value) {
        if (args_flag(args, option->name))
            strings_take(words, xasprintf("--%s", option->name));
        return;
    }
    size_t count = 0;
    const char *const *values = args_all(args, option->name, &count);
    for (size_t i = 0; i < count; i++)
        strings_take(words, xasprintf("--%s=%s", option->name, values[i]));
}

int ingest_start_all(struct pandas_process *pandas, const struct args *args, const char *const *paths,
                     struct error *err) {
    int64_t header = 0;
    int r = args_int(args, "header", 0, INT32_MAX, &header, err);
    if (r < 0)
        return r;
    CLEANUP(strings_free) struct strings words = {0};
    strings_add(&words, "ingest");
    for (const struct option *option = ingest_options; option->name; option++)
        add_option(&words, args, option);
    strings_add(&words, "--");
    for (; *paths; paths++)
        strings_add(&words, *paths);
    return pandas_start(pandas, strings_view(&words), PANDAS_PIPE_OUTPUT, err);
}

int ingest_start(struct pandas_process *pandas, const struct args *args, const char *path,
                 struct error *err) {
    return ingest_start_all(pandas, args, (const char *const[]){path, NULL}, err);
}
