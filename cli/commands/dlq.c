#include "base/io.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/render/dead_letters.h"
#include "cli/render/output.h"
#include "schemas/field.h"
#include "schemas/job.h"
#include "schemas/reply.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    PAGE_FOR_PERSON = 50,
};

static const struct option options[] = {
    {"run", "RUN", "only this run's; settles an id that several runs use"},
    {"status", "STATUS", "only those that ended so"},
    {"older-than", "AGE", "only those that died longer ago than this: 90s, 30m, 12h, 7d"},
    {"newer-than", "AGE", "only those that died since"},
    {"count", "N", "for list: at most this many (50, or all with --json)"},
    {"before", "@ENTRY", "only those older than this entry, as for the next page"},
    {"export", "FILE", "for show: write the message's original bytes there; - is stdout"},
    {"all", NULL, "for replay: all that match the filters"},
    {"limit", "K=V", "for replay: change memory_mb, cpu_s, wall_s or output_mb", .repeats = true},
    {"yes", NULL, "for purge: delete all without asking at a terminal"},
    {0},
};

/* What an action is to work on. */
struct task {
    const struct args *args;
    struct dead_filter filter;
    bool json;
    struct buf entries; /* of int64_t */
    int exit_status;    /* where the action has told of its failures itself */
};

static const int64_t *entries_of(const struct task *task) {
    return (const int64_t *)task->entries.data;
}

static size_t entry_count(const struct task *task) {
    return task->entries.len / sizeof(int64_t);
}

static int read_age(const struct args *args, const char *name, int64_t *ret_ms, struct error *err) {
    const char *text = args_text(args, name);
    if (!text)
        return 0;
    double seconds;
    if (!text_to_seconds(text, &seconds) || !(seconds >= 0 && seconds < 1e12))
        return fail(err, EINVAL, "--%s must be an age such as 90s, 30m, 12h or 7d, not \"%s\"", name, text);
    *ret_ms = (int64_t)(seconds * 1000);
    *ret_ms += *ret_ms == 0; /* which would mean no filter */
    return 0;
}

static int read_entry(const char *text, int64_t *ret, struct error *err) {
    char *end;
    *ret = strtoll(text + (text[0] == '@'), &end, 10);
    if (*end || *ret <= 0 || *ret > INT32_MAX * INT64_C(1000))
        return fail(err, EINVAL, "\"%s\" is no entry; `paddock dlq list` shows them as @1, @2 and so on",
                    text);
    return 0;
}

static int read_filter(const struct args *args, struct dead_filter *filter, struct error *err) {
    const char *before = args_text(args, "before");
    *filter = (struct dead_filter){.run = args_text(args, "run"), .status = args_text(args, "status")};
    if (filter->run && !job_name_is_valid(span_of(filter->run)))
        return fail(err, EINVAL, "--run must be " JOB_NAME_RULE ", not \"%s\"", filter->run);
    struct wire_item status = {.type = WIRE_STR, .body = span_of(filter->status)};
    if ((filter->status && field_choice(status, "--status", status_names, STATUS_COUNT, err) < 0) ||
        (before && read_entry(before, &filter->below_entry, err) < 0) ||
        read_age(args, "older-than", &filter->least_age_ms, err) < 0)
        return -EINVAL;
    return read_age(args, "newer-than", &filter->greatest_age_ms, err);
}

static void select_entry(struct task *task, int64_t entry) {
    buf_add(&task->entries, &entry, sizeof entry);
}

static void select_page(struct task *task, const struct dead_page *page, bool only_replayable) {
    struct wire_item letter;
    for (struct span rest = buf_span(&page->letters); wire_next(&rest, &letter);)
        if (!only_replayable || wire_get(letter, "replayable").integer)
            select_entry(task, wire_get(letter, "entry").integer);
}

static int select_all(struct task *task, bool only_replayable, struct error *err) {
    CLEANUP(dead_page_free) struct dead_page page = {0};
    int result = dead_list(args_conn(task->args), &task->filter, INT32_MAX, &page, err);
    select_page(task, &page, only_replayable);
    if (entry_count(task) < page.count)
        complain(EXIT_DONE, "%zu cannot be replayed, having a wrong message or another job's id, and stay",
                 page.count - entry_count(task));
    return result;
}

/* One run may have several letters with one id, as where a second job came with the first one's. Unless
 * `every` one is wanted, the id means the newest that can be replayed, or else the newest. */
static int select_word(struct task *task, const char *word, bool every, struct error *err) {
    int64_t chosen = 0;
    if (word[0] == '@') {
        int result = read_entry(word, &chosen, err);
        select_entry(task, chosen);
        return result;
    }
    if (!job_name_is_valid(span_of(word)))
        return fail(err, EINVAL, "an id is " JOB_NAME_RULE ", not \"%s\"", word);
    struct dead_filter filter = task->filter;
    filter.id = word;
    CLEANUP(dead_page_free) struct dead_page page = {0};
    int result = dead_list(args_conn(task->args), &filter, INT32_MAX, &page, err);
    if (result < 0)
        return result;
    if (page.count == 0)
        return fail(err, ENOENT, "there is no dead letter with the id %s%s%s", word,
                    filter.run ? " in run " : "", filter.run ? filter.run : "");

    struct wire_item newest = wire_read(buf_span(&page.letters)), letter;
    for (struct span rest = buf_span(&page.letters); wire_next(&rest, &letter);) {
        if (!span_equal(wire_get_str(letter, "run"), wire_get_str(newest, "run")))
            return fail(err, EINVAL,
                        "the id %s is used by several runs, \"%.*s\" and \"%.*s\" among them: add --run",
                        word, SPAN_ARGS(wire_get_str(newest, "run")), SPAN_ARGS(wire_get_str(letter, "run")));
        if (!chosen && wire_get(letter, "replayable").integer)
            chosen = wire_get(letter, "entry").integer;
    }
    if (every)
        select_page(task, &page, false);
    else
        select_entry(task, chosen ? chosen : wire_get(newest, "entry").integer);
    return 0;
}

/* All the ids are looked up before anything is changed, so a mistyped one changes nothing. */
static int select_words(struct task *task, bool every, struct error *err) {
    int result = 0;
    for (size_t i = args_word_count(task->args) - 1; result == 0 && i > 0; i--)
        result = select_word(task, args_word(task->args, i), every, err);
    return result;
}

static int list(struct task *task, struct error *err) {
    int64_t most = task->json ? INT32_MAX : PAGE_FOR_PERSON;
    CLEANUP(dead_page_free) struct dead_page page = {0};
    if (args_word_count(task->args) > 1)
        return fail(err, EINVAL, "`dlq list` takes no id; `dlq show` does");
    int result = args_int(task->args, "count", 1, INT32_MAX, &most, err);
    if (result == 0)
        result = dead_list(args_conn(task->args), &task->filter, (size_t)most, &page, err);
    if (result == 0)
        result = dead_print_page(&page, task->json, err);
    if (result == 0 && page.next_below > 0)
        complain(EXIT_DONE, "there are %" PRId64 " in all; --before @%" PRId64 " gives the next page",
                 page.total, page.next_below);
    if (result == 0 && page.dropped > 0)
        complain(EXIT_DONE, "the dead-letter queue was full, and dropped its %" PRId64 " oldest",
                 page.dropped);
    return result;
}

static int export_message(const char *path, struct span message, struct error *err) {
    bool to_stdout = strcmp(path, "-") == 0;
    if (to_stdout && isatty(STDOUT_FILENO))
        return fail(err, EINVAL, "the message is binary: give --export a file, or redirect the output");
    CLEANUP(close_fd)
    int fd = to_stdout ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    int result = fd < 0 ? -errno : write_all(fd, message);
    if (result < 0)
        return fail(err, result == -EPIPE ? EPIPE : EIO, "cannot write %s: %s", path, strerror(-result));
    return 0;
}

static int show(struct task *task, struct error *err) {
    if (args_word_count(task->args) != 2)
        return fail(err, EINVAL, "`dlq show` takes one id, or one @ENTRY");
    struct conn *conn = args_conn(task->args);
    const char *export = args_text(task->args, "export");
    CLEANUP(buf_free) struct buf packed = {0};
    CLEANUP(buf_free) struct buf message = {0};
    int result = select_words(task, false, err);
    if (result == 0)
        result = dead_show(conn, entries_of(task)[0], &packed, err);
    if (result < 0)
        return result;
    struct wire_item letter = wire_read(buf_span(&packed));
    if (!export && wire_get(letter, "oversized").integer)
        return dead_print_letter(letter, (struct span){0}, task->json, err);
    result = dead_message(conn, entries_of(task)[0], &message, err);
    if (result < 0)
        return result;
    struct span bytes = span_at(buf_str(&message), message.len);
    return export ? export_message(export, bytes, err) : dead_print_letter(letter, bytes, task->json, err);
}

static int replay_entry(struct task *task, int64_t entry, const struct limits *limits, struct error *err) {
    CLEANUP(buf_free) struct buf packed = {0};
    int result = dead_replay(args_conn(task->args), entry, 0, limits, &packed, err);
    if (result == -EINVAL) {
        task->exit_status = complain(EXIT_USAGE, "@%" PRId64 " was not replayed: %s", entry, err->text);
        return 0;
    }
    if (result < 0)
        return result;
    /* A reader that has gone is no reason to leave the rest of the letters. */
    struct wire_item job = wire_read(buf_span(&packed));
    if (task->json)
        print_json(job.raw, err);
    else
        printf("Replaying job %.*s of run %.*s, iteration %" PRId64 ", as attempt %" PRId64 ".\n",
               SPAN_ARGS(wire_get_str(job, "id")), SPAN_ARGS(wire_get_str(job, "run")),
               wire_get(job, "iteration").integer, wire_get(job, "attempt").integer);
    return 0;
}

static int replay(struct task *task, struct error *err) {
    bool all = args_flag(task->args, "all");
    if (all == (args_word_count(task->args) > 1))
        return fail(err, EINVAL, "`dlq replay` takes either ids or --all");
    struct limits limits = {0};
    int result = args_limits(task->args, &limits, err);
    if (result == 0)
        result = all ? select_all(task, true, err) : select_words(task, false, err);
    if (result == 0 && entry_count(task) == 0 && !task->json)
        puts("There is nothing to replay.");
    /* They were selected last first. */
    for (size_t i = entry_count(task); result == 0 && i > 0; i--)
        result = replay_entry(task, entries_of(task)[i - 1], &limits, err);
    return result < 0 ? result : output_flush(err);
}

static bool selects_everything(const struct task *task) {
    const struct dead_filter *filter = &task->filter;
    return args_word_count(task->args) == 1 && !filter->run && !filter->status && !filter->below_entry &&
           !filter->least_age_ms && !filter->greatest_age_ms;
}

/* Where no one could see the question and answer it, as in a script, none is asked. */
static bool may_purge(const struct task *task) {
    if (!selects_everything(task) || entry_count(task) == 0 || args_flag(task->args, "yes") ||
        !isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return true;
    fprintf(stderr, "Delete every dead letter of queue %s, %zu in all? [y/N] ", args_queue(task->args),
            entry_count(task));
    char line[256], word[8];
    return fgets(line, sizeof line, stdin) && sscanf(line, "%7s", word) == 1 &&
           (strcasecmp(word, "y") == 0 || strcasecmp(word, "yes") == 0);
}

static int purge(struct task *task, struct error *err) {
    int64_t purged = 0;
    int result =
        args_word_count(task->args) > 1 ? select_words(task, true, err) : select_all(task, false, err);
    if (result == 0 && may_purge(task))
        result = dead_purge(args_conn(task->args), entries_of(task), entry_count(task), &purged, err);
    if (result < 0)
        return result;
    if (task->json)
        printf("{\"purged\":%" PRId64 "}\n", purged);
    else
        printf("Purged %" PRId64 " dead letter%s.\n", purged, purged == 1 ? "" : "s");
    return output_flush(err);
}

static const struct action {
    const char *name;
    int (*run)(struct task *task, struct error *err);
    const char *own_option; /* which the other actions refuse, rather than ignore */
} actions[] = {
    {"list", list, "count"},
    {"show", show, "export"},
    {"replay", replay, "limit"},
    {"purge", purge, "yes"},
};

static int run_action(struct task *task, struct error *err) {
    const struct action *chosen = NULL;
    const char *word = args_word(task->args, 0);
    if (word && strcmp(word, "ls") == 0) /* as `frame` spells it */
        word = "list";
    for (size_t i = 0; word && i < COUNT_OF(actions); i++)
        if (strcmp(word, actions[i].name) == 0)
            chosen = &actions[i];
    if (!chosen)
        return fail(err, EINVAL, "`dlq` takes list, show, replay or purge; see `paddock dlq --help`");
    for (const struct action *other = actions; other < actions + COUNT_OF(actions); other++)
        if (other != chosen && other->own_option && args_text(task->args, other->own_option))
            return fail(err, EINVAL, "--%s is for `dlq %s`%s", other->own_option, other->name,
                        chosen->run == list && other->run == replay ? "; --count sets the size of a page"
                                                                    : "");
    int result = read_filter(task->args, &task->filter, err);
    return result < 0 ? result : chosen->run(task, err);
}

static int run_dlq(const struct args *args) {
    struct task task = {.args = args, .json = args_flag(args, "json")};
    struct error err;
    int result = run_action(&task, &err);
    buf_free(&task.entries);
    return result < 0 ? complain_error(result, &err) : task.exit_status;
}

const struct command command_dlq = {
    .name = "dlq",
    .usage = "dlq list [FILTERS] [--count N]\n"
             "dlq show ID|@ENTRY [--export FILE]\n"
             "dlq replay ID...|--all [FILTERS] [--limit K=V]...\n"
             "dlq purge [ID...] [FILTERS] [--yes]",
    .summary = "List, show, replay or purge dead letters",
    .options = {options},
    .run = run_dlq,
};
