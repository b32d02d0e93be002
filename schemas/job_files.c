#include "schemas/job_files.h"

#include "base/text.h"
#include "schemas/field.h"

#include <string.h>
#include <strings.h>

/* Those that paddock.codec.export writes. */
static const char *const frame_suffixes[] = {".csv",     ".tsv", ".csv.gz",  ".tsv.gz",
                                             ".parquet", ".pq",  ".feather", ".arrow"};

bool job_path_is_module(struct span path) {
    return path.len > 3 && memcmp(path.data + path.len - 3, ".py", 3) == 0;
}

static int refuse(struct span path, const char *fault, struct error *err) {
    CLEANUP(buf_free) struct buf shown = {0};
    text_add_printable(&shown, text_cut(path, JOB_MAX_PATH), false);
    return fail(err, EINVAL, "the file \"%s\" in `files` %s", buf_str(&shown), fault);
}

/* NULL for a sound path. */
static const char *path_fault(struct span path) {
    if (path.len > 0 && path.data[0] == '/')
        return "has an absolute path; give one inside the job's folder, such as data/prices.csv";
    if (path.len > JOB_MAX_PATH)
        return "has a path of more than 255 bytes";
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, path, false);
    if (path.len > 0 && (printable.len != path.len || memchr(path.data, '\\', path.len)))
        return "has a control character or a backslash in its path; separate folders with /";
    int parts = 0;
    for (size_t start = 0, end = 0; end <= path.len; end++) {
        if (end < path.len && path.data[end] != '/')
            continue;
        struct span part = span_at(path.data + start, end - start);
        if (span_is(part, ".."))
            return "has .. in its path, which must stay inside the job's folder";
        if (part.len == 0 || span_is(part, "."))
            return "has a part of its path that is empty or a dot";
        start = end + 1;
        parts++;
    }
    return parts > JOB_MAX_PATH_PARTS ? "has a path of more than 16 parts" : NULL;
}

static bool names_frame_format(struct span path) {
    for (size_t i = 0; i < COUNT_OF(frame_suffixes); i++) {
        size_t len = strlen(frame_suffixes[i]);
        if (path.len > len &&
            strncasecmp((const char *)path.data + path.len - len, frame_suffixes[i], len) == 0)
            return true;
    }
    return false;
}

static const char *module_fault(const struct job_file *file) {
    if (file->kind != FILE_INLINE)
        return "is a module, so its text must be in the message";
    if (file->content.len > JOB_MAX_CODE)
        return "is a module of more than 1 MiB";
    return text_is_utf8(file->content) ? NULL : "is a module, and is not UTF-8 text";
}

/* NULL where the value is sound. */
static const char *read_content(struct wire_item value, struct job_file *file) {
    bool has_one_key = value.type == WIRE_MAP && value.count == 1;
    file->variable = wire_get_str(value, "frame");
    if (value.type == WIRE_STR || value.type == WIRE_BIN)
        file->content = value.body;
    else if (has_one_key && file->variable.data)
        file->kind = FILE_OF_FRAME;
    else if (has_one_key && hash_parse(wire_get_str(value, "ref"), &file->id))
        file->kind = FILE_STORED;
    else
        return "must be text, bytes, {\"frame\": VARIABLE} or {\"ref\": the id of a stored file}";

    if (file->kind == FILE_OF_FRAME && !names_frame_format(file->path))
        return "is a frame, so its name must end in .csv, .tsv, .csv.gz, .tsv.gz, .parquet or .feather";
    if (file->variable.len > JOB_MAX_NAME)
        return "names a frame's variable of more than 128 bytes";
    return job_path_is_module(file->path) ? module_fault(file) : NULL;
}

static bool is_folder_of(struct span folder, struct span path) {
    return path.len > folder.len && path.data[folder.len] == '/' &&
           memcmp(path.data, folder.data, folder.len) == 0;
}

static int check_clashes(const struct job *job, struct span path, struct error *err) {
    for (size_t i = 0; i < job->file_count; i++) {
        struct span other = job->files[i].path;
        if (span_equal(path, other))
            return refuse(path, "is given twice", err);
        if (is_folder_of(path, other) || is_folder_of(other, path)) {
            CLEANUP(free_pointer)
            char *fault = xasprintf("clashes with \"%.*s\": a name cannot be both a file and a folder",
                                    SPAN_ARGS(other));
            return refuse(path, fault, err);
        }
    }
    return 0;
}

static int add_file(struct job *job, struct span path, struct wire_item value, struct error *err) {
    bool has_dot = path.len > 2 && memcmp(path.data, "./", 2) == 0;
    struct job_file file = {.path = has_dot ? span_at(path.data + 2, path.len - 2) : path};
    const char *fault = job->file_count == JOB_MAX_FILES ? "is one too many: a job has at most 200 files"
                                                         : path_fault(file.path);
    if (!fault)
        fault = read_content(value, &file);
    if (fault)
        return refuse(path, fault, err);
    if (check_clashes(job, file.path, err) < 0)
        return -EINVAL;
    job->files[job->file_count++] = file;
    job->stored_file_count += file.kind == FILE_STORED;
    return 0;
}

int job_files_parse(struct wire_item map, struct job *job, struct error *err) {
    if (map.type != WIRE_MAP)
        return field_refuse("files", "a map from relative paths to contents", map, err);
    job->packed_files = map.raw;
    job->files = xcalloc(map.count < JOB_MAX_FILES ? map.count + 1 : JOB_MAX_FILES, sizeof *job->files);
    for (struct wire_item key, value; wire_next_pair(&map.body, &key, &value);) {
        if (key.type != WIRE_STR)
            return fail(err, EINVAL, "a path in `files` must be a string, not %s", field_show(key).text);
        if (value.type != WIRE_NIL && add_file(job, key.body, value, err) < 0)
            return -EINVAL;
    }
    return 0;
}

int job_files_check_count(const struct job *job, struct error *err) {
    if (job_input_count(job) <= JOB_MAX_FRAMES)
        return 0;
    return refuse(job_stored_file(job, JOB_MAX_FRAMES)->path,
                  "is one too many: a job has at most 200 frames and stored files together", err);
}

const struct job_file *job_data_file(const struct job *job) {
    for (size_t i = 0; i < job->file_count; i++)
        if (job->files[i].kind != FILE_OF_FRAME && !job_path_is_module(job->files[i].path))
            return &job->files[i];
    return NULL;
}

size_t job_input_count(const struct job *job) {
    return job->frame_count + job->stored_file_count;
}

const struct job_file *job_stored_file(const struct job *job, size_t index) {
    const struct job_file *file = job->files;
    for (size_t at = job->frame_count; file->kind != FILE_STORED || at < index; file++)
        at += file->kind == FILE_STORED;
    return file;
}

void job_files_put_hashes(struct buf *out, const struct job *job) {
    wire_put_map(out, job->file_count);
    for (size_t i = 0; i < job->file_count; i++) {
        const struct job_file *file = &job->files[i];
        wire_put_text(out, file->path);
        if (file->kind == FILE_OF_FRAME) {
            wire_put_map(out, 1);
            wire_put_str(out, "frame");
            wire_put_text(out, file->variable);
        } else {
            struct hash hash = file->kind == FILE_STORED ? file->id : hash_of(file->content);
            wire_put_str(out, hash.text);
        }
    }
}
