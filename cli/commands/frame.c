#include "base/string_list.h"
#include "base/text.h"
#include "cli/options/ingest.h"
#include "cli/render/output.h"
#include "queue/frames.h"
#include "schemas/job.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    SHOW_ROWS_UP_TO = 64 << 20, /* bytes; a larger frame is not fetched for a glimpse of its rows */
};

static void pack_info(struct buf *out, const struct frame_info *info) {
    struct wire_item summary = wire_read(buf_span(&info->summary));
    struct buf pairs = {0};
    size_t count = 0;
    /* Only the keys that we know, so that a summary can never overwrite `name` or `id`. */
    static const char *const described[] = {"kind",  "rows",  "column_count", "columns",
                                            "index", "first", "last",         "zone"};
    for (; count < COUNT_OF(described); count++) {
        wire_put_str(&pairs, described[count]);
        wire_put_packed(&pairs, wire_get(summary, described[count]).raw);
    }
    wire_put_map(out, 6 + count);
    wire_put_str(out, "name");
    wire_put_str(out, info->name);
    wire_put_str(out, "id");
    wire_put_str(out, info->id.text);
    wire_put_str(out, "version");
    wire_put_int(out, info->version);
    wire_put_str(out, "size");
    wire_put_int(out, (int64_t)info->total_size);
    wire_put_str(out, "created_ms");
    wire_put_int(out, info->created_ms);
    wire_put_str(out, "made_by");
    wire_put_packed(out, buf_span(&info->made_by));
    buf_add_span(out, buf_span(&pairs));
    buf_free(&pairs);
}

static int print_packed(struct buf *packed) {
    struct error err;
    int r = print_json(buf_span(packed), &err);
    return r < 0 ? complain_error(r, &err) : EXIT_DONE;
}

static int print_info_json(const struct frame_info *info) {
    CLEANUP(buf_free) struct buf packed = {0};
    pack_info(&packed, info);
    return print_packed(&packed);
}

PRINTF_LIKE(1, 2) static void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char line[2048];
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    CLEANUP(buf_free) struct buf shown = {0};
    text_add_printable(&shown, span_of(line), false);
    puts(buf_str(&shown));
}

/* The summary's first or last time, as a bare date if it is midnight. */
static struct span time_of(struct wire_item summary, const char *key) {
    struct span time = wire_get_str(summary, key);
    if (time.len == 19 && span_is(span_at(time.data + 10, 9), "T00:00:00"))
        time.len = 10;
    return time.data ? time : span_of("-");
}

static void say_extent(const char *label, const struct frame_info *info) {
    struct wire_item summary = wire_read(buf_span(&info->summary));
    int64_t rows = wire_get(summary, "rows").integer, columns = wire_get(summary, "column_count").integer;
    CLEANUP(buf_free) struct buf times = {0};
    if (wire_get_str(summary, "first").data) {
        struct span first = time_of(summary, "first"), last = time_of(summary, "last");
        buf_printf(&times, ", %.*s to %.*s", SPAN_ARGS(first), SPAN_ARGS(last));
    }
    say("%s: %" PRId64 " row%s, %" PRId64 " column%s%s, %s", label, rows, rows == 1 ? "" : "s", columns,
        columns == 1 ? "" : "s", buf_str(&times), phrase_bytes(info->total_size).text);
}

static void show_upload(void *context, uint64_t done, uint64_t total) {
    progress_show("uploading", done, total);
}

/* Reads the files that follow the name. `before` gets what the name points at, and stays empty where that is
 * nothing and the action is not `append`. */
static int read_files(const struct args *args, struct frame_info *before, struct buf *bytes) {
    const char *action = args_word(args, 0), *name = args_word(args, 1);
    if (!job_name_is_valid(span_of(name)))
        return complain(EXIT_USAGE, "frame %s NAME FILE: the name must be " JOB_NAME_RULE ", not '%s'",
                        action, name);
    struct error err;
    struct pandas_process pandas;
    CLEANUP(strings_free) struct strings paths = {0};
    for (size_t i = 2; i < args_word_count(args); i++)
        strings_add(&paths, args_word(args, i));
    int r = ingest_start_all(&pandas, args, strings_view(&paths), &err);
    if (r < 0)
        return complain_error(r, &err);

    /* Asking Redis while pandas loads also finds out, before a long read, if it cannot be reached. */
    r = frames_stat(args_conn(args), name, NULL, before, &err);
    if (r == 0 || (r == -ENOENT && strcmp(action, "append") != 0))
        return pandas_finish(&pandas, (struct span){0}, bytes);
    pandas_cancel(&pandas);
    return r == -ENOENT ? complain(EXIT_USAGE, "%s; `paddock frame put` stores its first rows", err.text)
                        : complain_error(r, &err);
}

static int put(const struct args *args) {
    const char *name = args_word(args, 1);
    CLEANUP(frame_info_free) struct frame_info before = {0};
    CLEANUP(buf_free) struct buf bytes = {0};
    int status = read_files(args, &before, &bytes);
    if (status != EXIT_DONE)
        return status;

    struct error err;
    CLEANUP(frame_info_free) struct frame_info info = {0};
    int r = frames_put(args_conn(args), name, buf_span(&bytes), show_upload, NULL, &info, &err);
    if (r < 0)
        return complain_error(r, &err);
    if (args_flag(args, "json"))
        return print_info_json(&info);
    say_extent(name, &info);
    say("version %" PRId64 "%s, %s", info.version,
        strcmp(before.id.text, info.id.text) == 0 ? " (the same data as before)" : "", info.id.text);
    return EXIT_DONE;
}

/* The URL may hold a password, so it goes through the pipe and not among the arguments. */
static void put_append_request(struct buf *out, const struct args *args, struct span rows) {
    wire_put_map(out, 6);
    wire_put_str(out, "url");
    wire_put_str(out, args_url(args));
    wire_put_str(out, "queue");
    wire_put_str(out, args_queue(args));
    wire_put_str(out, "name");
    wire_put_str(out, args_word(args, 1));
    wire_put_str(out, "replace");
    wire_put_bool(out, args_flag(args, "replace"));
    wire_put_str(out, "whole");
    wire_put_bool(out, args_flag(args, "whole"));
    wire_put_str(out, "rows");
    wire_put_bin(out, rows);
}

static int report_append(const struct args *args, struct wire_item done) {
    struct span problem = wire_get_str(done, "problem");
    if (problem.data)
        return complain(EXIT_UNAVAILABLE, "%.*s", SPAN_ARGS(problem));
    if (wire_get(done, "for_old_worker").integer)
        complain(EXIT_DONE,
                 "sent the whole frame, since a worker of this queue is too old to read appended rows");

    /* By id, since the name may have moved on already. */
    struct error err;
    CLEANUP(free_pointer) char *id = span_dup(wire_get_str(done, "id"));
    CLEANUP(frame_info_free) struct frame_info info = {0};
    int r = frames_stat(args_conn(args), id, NULL, &info, &err);
    if (r < 0)
        return complain_error(r, &err);
    info.name = span_dup(span_of(args_word(args, 1)));
    info.version = wire_get(done, "version").integer;
    if (args_flag(args, "json"))
        return print_info_json(&info);
    int64_t added = wire_get(done, "added").integer, replaced = wire_get(done, "replaced").integer;
    say_extent(info.name, &info);
    say("version %" PRId64 " (%" PRId64 " row%s added, %" PRId64 " replaced), %s", info.version, added,
        added == 1 ? "" : "s", replaced, id);
    return EXIT_DONE;
}

static int append(const struct args *args) {
    struct error err;
    struct pandas_process pandas;
    int r = pandas_start(&pandas, (const char *const[]){"append", NULL},
                         PANDAS_PIPE_INPUT | PANDAS_PIPE_OUTPUT, &err);
    if (r < 0)
        return complain_error(r, &err);
    CLEANUP(frame_info_free) struct frame_info before = {0};
    CLEANUP(buf_free) struct buf rows = {0};
    int status = read_files(args, &before, &rows);
    if (status == EXIT_DONE && rows.len > UINT32_MAX)
        status = complain(EXIT_USAGE, "one append takes at most 4 GiB of rows");
    if (status != EXIT_DONE) {
        pandas_cancel(&pandas);
        return status;
    }
    CLEANUP(buf_free) struct buf request = {0};
    CLEANUP(buf_free) struct buf done = {0};
    put_append_request(&request, args, buf_span(&rows));
    status = pandas_finish(&pandas, buf_span(&request), &done);
    return status == EXIT_DONE ? report_append(args, wire_read(buf_span(&done))) : status;
}

static void print_listing(const struct frame_info *frames, size_t count) {
    static const char *const heading[] = {"NAME",  "VERSION", "ROWS", "COLUMNS",
                                          "FIRST", "LAST",    "SIZE", "PUT"};
    CLEANUP(table_free) struct table table = {.columns = COUNT_OF(heading)};
    for (size_t i = 0; i < COUNT_OF(heading); i++)
        table_add(&table, "%s", heading[i]);
    for (const struct frame_info *info = frames; info < frames + count; info++) {
        struct wire_item summary = wire_read(buf_span(&info->summary));
        struct span first = time_of(summary, "first"), last = time_of(summary, "last");
        table_add(&table, "%s", info->name);
        table_add(&table, "%" PRId64, info->version);
        table_add(&table, "%" PRId64, wire_get(summary, "rows").integer);
        table_add(&table, "%" PRId64, wire_get(summary, "column_count").integer);
        table_add(&table, "%.*s", SPAN_ARGS(first));
        table_add(&table, "%.*s", SPAN_ARGS(last));
        table_add(&table, "%s", phrase_bytes(info->total_size).text);
        table_add(&table, "%s", phrase_time(info->created_ms).text);
    }
    table_print(&table);
}

static int list(const struct args *args) {
    struct error err;
    CLEANUP(free_pointer) struct frame_info *frames = NULL;
    size_t count = 0;
    int r = frames_list(args_conn(args), &frames, &count, &err);
    if (r < 0)
        return complain_error(r, &err);
    int status = EXIT_DONE;
    if (args_flag(args, "json"))
        for (size_t i = 0; i < count && status == EXIT_DONE; i++)
            status = print_info_json(&frames[i]);
    else if (count)
        print_listing(frames, count);
    else
        say("Queue %s has no frames. Add one with: paddock frame put NAME FILE", args_queue(args));
    for (size_t i = 0; i < count; i++)
        frame_info_free(&frames[i]);
    return status;
}

struct download {
    struct buf *bytes;
    uint64_t done, total;
};

static int take_part(void *context, struct span part, struct error *err) {
    struct download *download = context;
    buf_add_span(download->bytes, part);
    download->done += part.len;
    progress_show("downloading", download->done, download->total);
    return 0;
}

/* Runs Python on the frame, which it gets only once that has matched its id. */
static int fetch_for_pandas(const struct args *args, const struct frame_info *info,
                            const char *const *words) {
    CLEANUP(buf_free) struct buf input = {0};
    struct error err;
    struct pandas_process pandas;
    int r = pandas_start(&pandas, words, PANDAS_PIPE_INPUT, &err);
    if (r < 0)
        return complain_error(r, &err);
    r = frames_fetch_all(args_conn(args), info, take_part, NULL,
                         &(struct download){&input, 0, info->total_size}, &err);
    if (r < 0) {
        pandas_cancel(&pandas);
        return complain_error(r, &err);
    }
    int status = pandas_finish(&pandas, buf_span(&input), NULL);
    return status == 128 + SIGPIPE ? EXIT_DONE : status; /* the reader has all that it wants */
}

static int find(const struct args *args, struct frame_info *ret) {
    struct error err;
    int r = frames_stat(args_conn(args), args_word(args, 1), args_text(args, "run"), ret, &err);
    return r < 0 ? complain_error(r, &err) : EXIT_DONE;
}

static void print_origin(const struct frame_info *info) {
    say("id       %s", info->id.text);
    if (info->name)
        say("version  %" PRId64, info->version);
    say("put      %s", phrase_time(info->created_ms).text);
    struct wire_item job = wire_read(buf_span(&info->made_by));
    struct span run = wire_get_str(job, "run"), id = wire_get_str(job, "id");
    if (run.data)
        say("made by  job %.*s of run %.*s, iteration %" PRId64, SPAN_ARGS(id), SPAN_ARGS(run),
            wire_get(job, "iteration").integer);
}

static void print_columns(struct wire_item summary) {
    struct span index = wire_get_str(summary, "index");
    say("index    %.*s", SPAN_ARGS(index));
    puts("");
    CLEANUP(table_free) struct table table = {.columns = 2};
    table_add(&table, "COLUMN");
    table_add(&table, "TYPE");
    struct wire_item columns = wire_get(summary, "columns"), pair, name, type;
    for (struct span rest = columns.body; wire_next(&rest, &pair);) {
        if (wire_next_pair(&pair.body, &name, &type)) {
            table_add(&table, "%.*s", SPAN_ARGS(name.body));
            table_add(&table, "%.*s", SPAN_ARGS(type.body));
        }
    }
    table_print(&table);
    int64_t count = wire_get(summary, "column_count").integer;
    if (count > columns.count)
        say("and %" PRId64 " more", count - columns.count);
}

static int show(const struct args *args) {
    CLEANUP(frame_info_free) struct frame_info info = {0};
    int status = find(args, &info);
    if (status != EXIT_DONE)
        return status;
    if (args_flag(args, "json"))
        return print_info_json(&info);
    say_extent(info.name ? info.name : "frame", &info);
    print_origin(&info);
    print_columns(wire_read(buf_span(&info.summary)));
    puts("");
    if (info.total_size > SHOW_ROWS_UP_TO) {
        say("Rows are shown for frames of up to %d MiB. `paddock frame get` fetches them.",
            SHOW_ROWS_UP_TO >> 20);
        return EXIT_DONE;
    }
    return fetch_for_pandas(args, &info, (const char *const[]){"show-frame", NULL});
}

static int get(const struct args *args) {
    const char *path = args_word(args, 2);
    bool to_stdout = strcmp(path, "-") == 0;
    if (to_stdout && args_flag(args, "json"))
        return complain(EXIT_USAGE, "the CSV and --json cannot both go to stdout; name a file");
    CLEANUP(frame_info_free) struct frame_info info = {0};
    int status = find(args, &info);
    if (status == EXIT_DONE)
        status = fetch_for_pandas(args, &info, (const char *const[]){"export", "--", path, NULL});
    if (status != EXIT_DONE || to_stdout)
        return status;
    if (args_flag(args, "json"))
        return print_info_json(&info);
    say("wrote %s to %s", args_word(args, 1), path);
    return EXIT_DONE;
}

static int forget(const struct args *args) {
    const char *name = args_word(args, 1);
    struct error err;
    int r = frames_remove(args_conn(args), name, &err);
    if (r < 0)
        return complain_error(r, &err);
    if (!args_flag(args, "json")) {
        say("removed %s", name);
        return EXIT_DONE;
    }
    CLEANUP(buf_free) struct buf packed = {0};
    wire_put_map(&packed, 1);
    wire_put_str(&packed, "removed");
    wire_put_str(&packed, name);
    return print_packed(&packed);
}

static const struct action {
    const char *name;
    const char *words; /* what follows the name */
    size_t word_count; /* One that reads files also takes more. */
    int (*run)(const struct args *args);
    bool reads_files;
} actions[] = {
    {"put", " NAME FILE...", 2, put, true},
    {"append", " NAME FILE...", 2, append, true},
    {"ls", "", 0, list},
    {"show", " NAME", 1, show},
    {"get", " NAME FILE", 2, get},
    {"rm", " NAME", 1, forget},
};

/* An option that the action would silently ignore, or NULL. */
static const char *stray_option(const struct args *args, const struct action *action) {
    if (args_text(args, "run") && action->run != show && action->run != get)
        return "run";
    if (action->run != append && (args_flag(args, "replace") || args_flag(args, "whole")))
        return args_flag(args, "replace") ? "replace" : "whole";
    for (const struct option *option = ingest_options; option->name && !action->reads_files; option++)
        if (option->value ? args_text(args, option->name) != NULL : args_flag(args, option->name))
            return option->name;
    return NULL;
}

static int run(const struct args *args) {
    const char *word = args_word(args, 0);
    if (word && strcmp(word, "list") == 0) /* as `dlq` spells it */
        word = "ls";
    for (const struct action *action = actions; word && action < actions + COUNT_OF(actions); action++) {
        if (strcmp(word, action->name) != 0)
            continue;
        size_t given = args_word_count(args) - 1;
        if (given < action->word_count || (given > action->word_count && !action->reads_files))
            return complain(EXIT_USAGE, "usage: paddock frame %s%s", action->name, action->words);
        const char *stray = stray_option(args, action);
        return stray ? complain(EXIT_USAGE, "frame %s takes no --%s", word, stray) : action->run(args);
    }
    if (word)
        return complain(EXIT_USAGE, "frame has no action '%s'; it has put, append, ls, show, get and rm",
                        word);
    return complain(EXIT_USAGE, "frame needs an action: put, append, ls, show, get or rm");
}

static const struct option action_options[] = {
    {"replace", NULL, "for append: replace the rows that have the same times and symbols"},
    {"whole", NULL, "for append: store the new version in one piece, which version 0.1.0 can read"},
    {"run", "RUN", "for show and get: look among the frames that this run kept, too"},
    {0},
};

const struct command command_frame = {
    .name = "frame",
    .usage = "frame put NAME FILE...\n"
             "frame append NAME FILE...\n"
             "frame ls\n"
             "frame show NAME\n"
             "frame get NAME FILE\n"
             "frame rm NAME",
    .summary = "Store, append to, list, inspect, export and remove market data",
    .options = {ingest_options, action_options},
    .run = run,
};
