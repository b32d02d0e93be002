#include "cli/job/draft_files.h"

#include "base/home.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/render/output.h"
#include "queue/frames.h"
#include "schemas/job_files.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define FRAME_PREFIX "frame:"

static const size_t most_stored_bytes = (size_t)4 << 30;

static void put_reference(struct buf *out, const char *key, const char *value) {
    wire_put_map(out, 1);
    wire_put_str(out, key);
    wire_put_str(out, value);
}

/* A buffer for the file's packed content, or NULL. */
static struct buf *new_entry(struct draft_files *files, const char *path, struct error *err) {
    size_t count = files->contents.keys.count;
    struct buf *entry = text_is_utf8(span_of(path)) ? pairs_at(&files->contents, path) : NULL;
    if (!entry)
        error_set(err, "the name of the file \"%s\" is not UTF-8 text", path);
    else if (files->contents.keys.count == count)
        error_set(err, "--file gives \"%s\" twice", path);
    else if (count == JOB_MAX_FILES)
        error_set(err, "the file \"%s\" is one too many: a job has at most %d files", path, JOB_MAX_FILES);
    else
        return entry;
    return NULL;
}

static int add_file(struct draft_files *files, const char *path, const char *source, struct error *err) {
    struct buf *entry = new_entry(files, path, err);
    if (!entry)
        return -EINVAL;
    CLEANUP(buf_free) struct buf bytes = {0};
    int result = read_file(source, most_stored_bytes, &bytes);
    if (result < 0)
        return fail(err, EINVAL, "cannot read the file %s: %s", source,
                    result == -EFBIG ? "it is larger than 4 GiB" : strerror(-result));
    struct span content = span_at(buf_str(&bytes), bytes.len);
    if (content.len > JOB_FILE_INLINE_BYTES && !job_path_is_module(span_of(path))) {
        struct hash id = hash_of(content);
        put_reference(entry, "ref", id.text);
        struct buf *kept = pairs_at(&files->large, id.text);
        buf_free(kept);
        *kept = buf_take(&bytes);
    } else if (text_is_utf8(content)) {
        wire_put_text(entry, content);
    } else {
        wire_put_bin(entry, content);
    }
    return 0;
}

static int is_wanted(const struct dirent *entry) {
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "__pycache__") != 0;
}

/* Links are followed. One that leads in a circle ends at the kernel's limit on links in a path. */
static int add_source(struct draft_files *files, const char *path, const char *source, struct error *err) {
    struct stat facts;
    if (stat(source, &facts) < 0 || !S_ISDIR(facts.st_mode))
        return add_file(files, path, source, err);
    struct dirent **entries = NULL;
    int count = scandir(source, &entries, is_wanted, alphasort);
    int result = count < 0 ? fail(err, EINVAL, "cannot read the folder %s: %s", source, strerror(errno)) : 0;
    const char *slash = path[0] && path[strlen(path) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        CLEANUP(free_pointer) char *inner_path = xasprintf("%s%s%s", path, slash, entries[i]->d_name);
        CLEANUP(free_pointer) char *inner_source = xasprintf("%s/%s", source, entries[i]->d_name);
        if (result == 0)
            result = add_source(files, inner_path, inner_source, err);
        free(entries[i]);
    }
    free(entries);
    return result;
}

/* The variable that `source` stands for, or NULL where it is a local file. */
static const char *frame_variable(const char *source, const struct draft_frames *frames) {
    if (strncmp(source, FRAME_PREFIX, strlen(FRAME_PREFIX)) == 0)
        return source + strlen(FRAME_PREFIX);
    for (size_t i = 0; i < frames->count; i++)
        if (strcmp(source, frames->items[i].variable) == 0)
            return source;
    return NULL;
}

/* A local path that could not be one in the job's folder gives just its last part. */
static char *default_path(const char *source) {
    bool is_outside = source[0] == '/' || strncmp(source, "../", 3) == 0 || strstr(source, "/../");
    size_t end = strlen(source);
    while (end > 1 && source[end - 1] == '/')
        end--;
    const char *slash = is_outside ? memrchr(source, '/', end) : NULL;
    const char *start = slash ? slash + 1 : source;
    return span_dup(span_at(start, (size_t)(source + end - start)));
}

static int add_option(struct draft_files *files, const char *text, const struct draft_frames *frames,
                      struct error *err) {
    const char *equals = strchr(text, '=');
    if (!text[0] || equals == text || (equals && !equals[1]))
        return fail(err, EINVAL, "--file needs PATH or PATH=SOURCE, not \"%s\"", text);
    CLEANUP(free_pointer) char *source = home_expand(equals ? equals + 1 : text);
    CLEANUP(free_pointer)
    char *path = equals ? span_dup(span_at(text, (size_t)(equals - text))) : default_path(source);
    const char *variable = equals ? frame_variable(source, frames) : NULL;
    if (!variable)
        return add_source(files, path, source, err);
    struct buf *entry = new_entry(files, path, err);
    if (entry)
        put_reference(entry, "frame", variable);
    return entry ? 0 : -EINVAL;
}

int draft_files_read(struct draft_files *files, const struct args *args, const struct draft_frames *frames,
                     struct error *err) {
    size_t count;
    const char *const *values = args_all(args, "file", &count);
    for (size_t i = 0; i < count; i++)
        if (add_option(files, values[i], frames, err) < 0)
            return -EINVAL;
    return 0;
}

static void show_upload(void *context, uint64_t done, uint64_t total) {
    progress_show("file", done, total);
}

int draft_files_store(struct draft_files *files, struct conn *conn, int hold_s, struct error *err) {
    int result = 0;
    for (size_t i = 0; i < files->large.keys.count && result == 0; i++)
        result = frames_hold_file(conn, hold_s, buf_span(&files->large.values[i]), show_upload, NULL, err);
    pairs_free(&files->large);
    files->large = (struct pairs){0};
    return result;
}

void draft_files_free(struct draft_files *files) {
    pairs_free(&files->contents);
    pairs_free(&files->large);
}
