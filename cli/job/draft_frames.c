#include "cli/job/draft_frames.h"

#include "base/home.h"
#include "base/text.h"
#include "cli/options/ingest.h"
#include "cli/render/json.h"
#include "cli/render/output.h"
#include "queue/frames.h"
#include "schemas/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    READERS_AT_ONCE = 4,
};

static struct draft_frame *find(const struct draft_frames *frames, struct span variable) {
    for (size_t i = 0; i < frames->count; i++)
        if (span_is(variable, frames->items[i].variable))
            return &frames->items[i];
    return NULL;
}

static bool is_named_like_file(const char *source) {
    static const char *const endings[] = {".csv",     ".tsv",     ".txt",   ".gz",   ".zip",
                                          ".parquet", ".feather", ".arrow", ".xlsx", ".xls",
                                          ".json",    ".jsonl",   ".h5",    ".hdf5"};
    const char *ending = strrchr(source, '.');
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return false;
}

static int add_frame(struct draft_frames *frames, const char *text, bool files_only, struct error *err) {
    struct span variable = span_at(text, strcspn(text, "="));
    if (!text[variable.len] || !text[variable.len + 1])
        return fail(err, EINVAL, "--frame needs a variable's name and a source, as in --frame prices=%s",
                    text[variable.len] ? "spy.csv" : text);
    if (find(frames, variable))
        return fail(err, EINVAL, "--frame gives %.*s twice", SPAN_ARGS(variable));
    CLEANUP(free_pointer) char *source = home_expand(text + variable.len + 1);
    struct stat facts = {0};
    struct hash id;
    bool may_be_ref = job_name_is_valid(span_of(source)) || hash_parse(span_of(source), &id);
    int fault = strcmp(source, "-") != 0 && stat(source, &facts) < 0 ? errno : 0;
    /* A bare `spy` means the stored frame, even beside a folder of that name. `spy/` means the folder. */
    if (!fault && may_be_ref && !files_only && S_ISDIR(facts.st_mode))
        fault = EISDIR;
    if (fault && (files_only || !may_be_ref))
        return fail(err, EINVAL, "cannot read the frame %s: %s%s", source, strerror(fault),
                    may_be_ref ? "; for a stored frame, give --redis" : "");
    struct draft_frame *frame = &frames->items[frames->count++];
    *frame = (struct draft_frame){span_dup(variable), fault ? NULL : xstrdup(source),
                                  fault && is_named_like_file(source) ? xstrdup(source) : NULL};
    wire_put_str(pairs_at(&frame->window, "ref"), fault ? source : "unread");
    return 0;
}

static int pack_lag(struct buf *out, const char *text, struct error *err) {
    double seconds;
    if (!text_to_seconds(text, &seconds))
        return fail(err, EINVAL, "--lag must be seconds, or a number and s, m, h or d, not \"%s\"", text);
    wire_put_float(out, seconds);
    return 0;
}

/* Names are text, also those that look like numbers, as a Tokyo ticker does. A JSON list says otherwise. */
static void pack_columns(struct buf *out, const char *text) {
    if (text[0] == '[') {
        json_pack_typed(out, text);
        return;
    }
    CLEANUP(strings_free) struct strings names = {0};
    strings_add_split(&names, text);
    wire_put_array(out, names.count);
    for (size_t i = 0; i < names.count; i++)
        wire_put_str(out, names.items[i]);
}

static int set_window(struct draft_frame *frame, const char *option, const char *text, struct error *err) {
    if (strcmp(option, "lag") == 0)
        return pack_lag(pairs_at(&frame->window, "lag_s"), text, err);
    if (strcmp(option, "columns") == 0)
        pack_columns(pairs_at(&frame->window, option), text);
    else
        wire_put_str(pairs_at(&frame->window, option), text);
    return 0;
}

/* A value is for every frame, or for one where it starts with "NAME=". The second kind wins. */
static int apply_window(struct draft_frames *frames, const struct args *args, const char *option,
                        struct error *err) {
    size_t count;
    const char *const *values = args_all(args, option, &count);
    if (count > 0 && frames->count == 0)
        return fail(err, EINVAL, "--%s cuts a frame, and no --frame is given", option);
    for (size_t f = 0; f < frames->count; f++) {
        const char *general = NULL, *own = NULL;
        for (size_t i = 0; i < count; i++) {
            const char *equals = strchr(values[i], '=');
            const struct draft_frame *named =
                equals ? find(frames, span_at(values[i], (size_t)(equals - values[i]))) : NULL;
            if (equals && !named && strcmp(option, "columns") != 0) /* a column's name may hold "=" */
                return fail(err, EINVAL, "--%s %s names no --frame", option, values[i]);
            if (!named)
                general = values[i];
            else if (named == &frames->items[f])
                own = equals + 1;
        }
        if ((own || general) && set_window(&frames->items[f], option, own ? own : general, err) < 0)
            return -EINVAL;
    }
    return 0;
}

int draft_frames_read(struct draft_frames *frames, const struct args *args, bool files_only,
                      struct error *err) {
    static const char *const window_options[] = {"since", "until", "lag", "columns"};
    size_t count;
    const char *const *values = args_all(args, "frame", &count);
    frames->items = xcalloc(count + 1, sizeof *frames->items);
    for (size_t i = 0; i < count; i++)
        if (add_frame(frames, values[i], files_only, err) < 0)
            return -EINVAL;
    for (size_t i = 0; i < COUNT_OF(window_options); i++)
        if (apply_window(frames, args, window_options[i], err) < 0)
            return -EINVAL;
    return 0;
}

static void show_upload(void *context, uint64_t done, uint64_t total) {
    progress_show(context, done, total);
}

static int store_file(struct draft_frame *frame, struct conn *conn, int hold_s, struct error *err) {
    CLEANUP(buf_free) struct buf bytes = {0};
    int status = pandas_finish(&frame->reader, (struct span){0}, &bytes);
    if (status != EXIT_DONE)
        return fail(err, status == EXIT_UNAVAILABLE ? ENOTCONN : ECHILD, "could not read %s", frame->path);
    CLEANUP(frame_info_free) struct frame_info info = {0};
    int result = frames_hold(conn, hold_s, buf_span(&bytes), show_upload, frame->variable, &info, err);
    if (result == 0)
        wire_put_str(pairs_at(&frame->window, "ref"), info.id.text);
    return result;
}

/* A mistyped file name is also a valid frame name, and sent as one it would only make a dead letter. */
static int check_is_stored(const char *source, const char *run, struct conn *conn, struct error *err) {
    CLEANUP(frame_info_free) struct frame_info info = {0};
    int result = frames_stat(conn, source, run, &info, err);
    if (result == -ENOENT)
        return fail(err, EINVAL, "cannot read the frame %s: no file and no stored frame has that name",
                    source);
    return result < 0 ? result : 0;
}

int draft_frames_store(struct draft_frames *frames, const struct args *args, struct conn *conn, int hold_s,
                       struct error *err) {
    int result = 0;
    for (size_t i = 0; i < frames->count && result == 0; i++)
        if (frames->items[i].file_like_ref)
            result = check_is_stored(frames->items[i].file_like_ref, args_text(args, "run"), conn, err);
    for (size_t i = 0, started = 0; i < frames->count && result == 0; i++) {
        for (; started < frames->count && started < i + READERS_AT_ONCE && result == 0; started++)
            if (frames->items[started].path)
                result = ingest_start(&frames->items[started].reader, args, frames->items[started].path, err);
        if (result == 0 && frames->items[i].path)
            result = store_file(&frames->items[i], conn, hold_s, err);
    }
    return result;
}

void draft_frames_put(struct buf *out, const struct draft_frames *frames) {
    wire_put_map(out, frames->count);
    for (size_t i = 0; i < frames->count; i++) {
        wire_put_str(out, frames->items[i].variable);
        pairs_put(out, &frames->items[i].window);
    }
}

void draft_frames_free(struct draft_frames *frames) {
    for (size_t i = 0; i < frames->count; i++) {
        pandas_cancel(&frames->items[i].reader);
        pairs_free(&frames->items[i].window);
        free(frames->items[i].variable);
        free(frames->items[i].path);
        free(frames->items[i].file_like_ref);
    }
    free_pointer(&frames->items);
    frames->count = 0;
}
