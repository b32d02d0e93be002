#include "cli/job/draft.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/job/code_file.h"
#include "cli/render/json.h"

#include <string.h>

const struct option job_options[] = {
    {"code", "CODE", "the code itself, in place of FILE; -c for short"},
    {"frame", "NAME=FILE_OR_REF", "bind a data file, or a stored frame's name or id, to a variable",
     .repeats = true},
    {"since", "[NAME=]TIME", "withhold earlier rows, of every frame or of one", .repeats = true},
    {"until", "[NAME=]TIME", "withhold rows that were not yet known then", .repeats = true},
    {"lag", "[NAME=]SECONDS", "a row is known this long after its stamp; 15m, 2h and 45d work too",
     .repeats = true},
    {"columns", "[NAME=]A,B,...", "withhold all other columns", .repeats = true},
    {"file", "PATH[=SOURCE]", "put a local file or folder, or a --frame by its NAME, in the job's folder",
     .repeats = true},
    {"param", "K=V", "an entry of `params`: a JSON value, or else text", .repeats = true},
    {"policy", "NAME", "research (default), strict, script, or another that the worker offers"},
    {"check", "NAME", "run a check: lookahead or placebo", .repeats = true},
    {"score", "NAME", "the key of the value, or the variable, that the placebo check judges"},
    {"limit", "K=V", "memory_mb, cpu_s, wall_s or output_mb", .repeats = true},
    {"seed", "N", "fix the random generators"},
    {"keep", "NAME", "store the value as a frame for this run's later jobs"},
    {"checkpoint", NULL, "let later jobs of this run continue from where this one ends"},
    {"after", "ID", "start with the variables, frames and files of that checkpoint"},
    {"tables", "FORM", "how tables in the value are sent: native (default), arrow or plain"},
    {"priority", "LEVEL", "high, normal (default) or low"},
    {"run", "RUN", "the research task that the job belongs to"},
    {"iteration", "N", "the run's iteration (default: 0)"},
    {"id", "ID", "the job's id; sending the same job again under it is safe"},
    {"ttl", "SECONDS", "how long the reply lives (default: 86400)"},
    {"dead-letter", "MODE", "which endings leave a dead letter: faults (default), all or none"},
    {"meta", "K=V", "an entry of `meta`, which the reply returns", .repeats = true},
    {0},
};

static int read_pair(struct pairs *pairs, const char *option, const char *text, struct error *err) {
    if (text[0] == '{') {
        CLEANUP(buf_free) struct buf packed = {0};
        json_pack_typed(&packed, text);
        struct wire_item object = wire_read(buf_span(&packed)), key, value;
        if (object.type != WIRE_MAP)
            return fail(err, EINVAL, "--%s starts as a JSON object does, and is none: %s", option, text);
        while (wire_next_pair(&object.body, &key, &value))
            buf_add_span(pairs_set(pairs, key.body), value.raw);
        return 0;
    }
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return fail(err, EINVAL, "--%s needs KEY=VALUE or a JSON object, not \"%s\"", option, text);
    json_pack_typed(pairs_set(pairs, span_at(text, (size_t)(equals - text))), equals + 1);
    return 0;
}

static int read_pairs(struct pairs *pairs, const struct args *args, const char *option, struct error *err) {
    size_t count;
    const char *const *values = args_all(args, option, &count);
    for (size_t i = 0; i < count; i++)
        if (read_pair(pairs, option, values[i], err) < 0)
            return -EINVAL;
    return 0;
}

void draft_put_checks(struct buf *out, const struct args *args) {
    size_t count;
    const char *const *checks = args_all(args, "check", &count);
    wire_put_array(out, count);
    for (size_t i = 0; i < count; i++)
        wire_put_str(out, checks[i]);
}

static int read_maps(struct draft *draft, const struct args *args, struct error *err) {
    CLEANUP(pairs_free) struct pairs meta = {0};
    if (read_pairs(&draft->params, args, "param", err) < 0 || read_pairs(&meta, args, "meta", err) < 0)
        return -EINVAL;
    if (meta.keys.count > 0)
        pairs_put(pairs_at(&draft->fields, "meta"), &meta);

    struct limits limits = {0};
    if (args_limits(args, &limits, err) < 0)
        return -EINVAL;
    if (args_flag(args, "limit"))
        limits_put(pairs_at(&draft->fields, "limits"), &limits);
    return 0;
}

static void read_texts(struct draft *draft, const struct args *args) {
    static const struct {
        const char *option, *field;
    } texts[] = {{"policy", "policy"}, {"keep", "keep"},         {"after", "after"},
                 {"score", "score"},   {"priority", "priority"}, {"dead-letter", "dead_letter"}};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (args_text(args, texts[i].option))
            wire_put_str(pairs_at(&draft->fields, texts[i].field), args_text(args, texts[i].option));
    draft_put_checks(pairs_at(&draft->fields, "check"), args);
    /* The default is left out, so that it is the same job as one that does not say so. */
    const char *tables = args_text(args, "tables");
    if (tables && strcmp(tables, table_form_names[TABLES_NATIVE]) != 0)
        wire_put_str(pairs_at(&draft->fields, "tables"), tables);
    if (args_flag(args, "checkpoint"))
        wire_put_bool(pairs_at(&draft->fields, "checkpoint"), true);
}

static int read_numbers(struct draft *draft, const struct args *args, struct error *err) {
    int64_t seed = -1;
    draft->ttl_s = JOB_DEFAULT_TTL_S;
    if (args_int(args, "iteration", 0, INT64_MAX, &draft->iteration, err) < 0 ||
        args_int(args, "ttl", 1, JOB_MAX_TTL_S, &draft->ttl_s, err) < 0 ||
        args_int(args, "seed", 0, UINT32_MAX, &seed, err) < 0)
        return -EINVAL;
    wire_put_int(pairs_at(&draft->fields, "iteration"), draft->iteration);
    wire_put_int(pairs_at(&draft->fields, "ttl_s"), draft->ttl_s);
    if (seed >= 0)
        wire_put_int(pairs_at(&draft->fields, "seed"), seed);
    return 0;
}

static char *given_or_made_up(const char *given, const char *prefix) {
    char digits[17];
    random_hex(digits, sizeof digits);
    return given ? xstrdup(given) : xasprintf("%s%s", prefix, digits);
}

static int check_stdin(const struct draft *draft, const char *code_path, struct error *err) {
    int readers = span_is(span_of(code_path), "-");
    for (size_t i = 0; i < draft->frames.count; i++)
        readers += draft->frames.items[i].path && strcmp(draft->frames.items[i].path, "-") == 0;
    return readers > 1 ? fail(err, EINVAL, "only one file can come from stdin") : 0;
}

static int take_code(const char *text, struct buf *code, struct error *err) {
    buf_add_str(code, text);
    return text_is_utf8(span_of(text)) ? 0 : fail(err, EINVAL, "the code of -c is not UTF-8 text");
}

int draft_read(struct draft *draft, const struct args *args, bool files_only, struct error *err) {
    const char *path = args_word(args, 0);
    const char *code = args_text(args, "code");
    if (!path && !code)
        return fail(err, EINVAL, "give the file that holds the job's code, - for stdin, or -c CODE");
    if (path && code)
        return fail(err, EINVAL, "-c gives the job's code, so what is \"%s\"? Put the code in quotes", path);
    if (args_word_count(args) > 1)
        return fail(err, EINVAL,
                    "a job has one file of code, so what is \"%s\"? Data goes in --frame NAME=FILE, a module "
                    "in --file, and a parameter in --param K=V",
                    args_word(args, 1));
    if (args_flag(args, "after") && !args_text(args, "redis"))
        return fail(err, EINVAL,
                    "--after needs the queue that has the checkpoint; give --redis, or start one with "
                    "`paddock local`");
    if (args_flag(args, "after") && !args_flag(args, "run"))
        return fail(err, EINVAL, "--after needs --run, the run that the checkpoint belongs to");
    draft->filename = code ? "<code>" : code_file_name(path);
    draft->run = given_or_made_up(args_text(args, "run"), "cli-");
    draft->id = given_or_made_up(args_text(args, "id"), "");
    wire_put_str(pairs_at(&draft->fields, "run"), draft->run);
    read_texts(draft, args);
    if (read_numbers(draft, args, err) < 0 || read_maps(draft, args, err) < 0 ||
        draft_frames_read(&draft->frames, args, files_only, err) < 0 || check_stdin(draft, path, err) < 0 ||
        draft_files_read(&draft->files, args, &draft->frames, err) < 0 ||
        (code ? take_code(code, &draft->code, err) : code_file_read(path, &draft->code, err)) < 0)
        return -EINVAL;
    wire_put_text(pairs_at(&draft->fields, "code"), buf_span(&draft->code));
    if (draft->files.contents.keys.count > 0)
        pairs_put(pairs_at(&draft->fields, "files"), &draft->files.contents);
    CLEANUP(buf_free) struct buf trial = {0};
    return draft_pack(draft, draft->id, &trial, err);
}

int draft_store(struct draft *draft, const struct args *args, struct conn *conn, int hold_s,
                struct error *err) {
    int result = draft_frames_store(&draft->frames, args, conn, hold_s, err);
    return result < 0 ? result : draft_files_store(&draft->files, conn, hold_s, err);
}

int draft_pack(struct draft *draft, const char *id, struct buf *out, struct error *err) {
    wire_put_str(pairs_at(&draft->fields, "id"), id);
    pairs_put(pairs_at(&draft->fields, "params"), &draft->params);
    draft_frames_put(pairs_at(&draft->fields, "frames"), &draft->frames);
    out->len = 0;
    pairs_put(out, &draft->fields);
    CLEANUP(job_free) struct job job = {0};
    return job_parse(buf_span(out), &job, err);
}

void draft_free(struct draft *draft) {
    buf_free(&draft->code);
    free_pointer(&draft->run);
    free_pointer(&draft->id);
    pairs_free(&draft->params);
    pairs_free(&draft->fields);
    draft_frames_free(&draft->frames);
    draft_files_free(&draft->files);
}
