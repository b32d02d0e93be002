/* A job, as anyone who can write to the queue might send it. */
#include "tests/fuzz/fuzz.h"

#include "schemas/job_files.h"

#include <math.h>
#include <string.h>

static bool is_absent_or_name(const char *name) {
    return !name[0] || job_name_is_valid(span_of(name));
}

/* These go into Redis keys and into the reply, also when the job is refused. */
static void check_address(const struct job *job, struct span message) {
    REQUIRE(!job->answerable || (job_name_is_valid(span_of(job->run)) && job->iteration >= 0));
    REQUIRE(is_absent_or_name(job->id));
    REQUIRE(job->ttl_s > 0);
    REQUIRE(is_absent_or_within(job->meta, message));
    REQUIRE(!job->meta.data || (job->meta.len <= JOB_MAX_META && is_sound(job->meta, WIRE_MAP)));
}

static void check_frame(const struct job_frame *frame, struct span message) {
    const struct span texts[] = {frame->variable, frame->ref, frame->since, frame->until};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        REQUIRE((is_absent_or_within(texts[i], message) ||
                 is_absent_or_within(texts[i], span_at(frame, sizeof *frame))) &&
                text_is_utf8(texts[i]));
    REQUIRE(frame->variable.len > 0 && frame->ref.len > 0);
    REQUIRE(!frame->columns.data || is_sound(frame->columns, WIRE_ARRAY));
    REQUIRE(isfinite(frame->lag_s) && frame->lag_s >= 0);
}

/* The path is joined to the job's folder, which it must not be able to leave. */
static void check_file(const struct job_file *file, struct span message) {
    REQUIRE(is_absent_or_within(file->path, message) && text_is_utf8(file->path));
    REQUIRE(file->path.len <= JOB_MAX_PATH && !memchr(file->path.data, 0, file->path.len));
    CLEANUP(buf_free) struct buf path = {0};
    buf_printf(&path, "/%.*s/", SPAN_ARGS(file->path));
    REQUIRE(!strstr(buf_str(&path), "/../") && !strstr(buf_str(&path), "//"));
    REQUIRE(is_absent_or_within(file->content, message) && is_absent_or_within(file->variable, message));
    REQUIRE(!job_path_is_module(file->path) || (file->kind == FILE_INLINE && text_is_utf8(file->content)));
}

/* Only the cell decodes them, so their keys may be any scalar. */
static bool are_sound_params(struct span params) {
    struct error err;
    return wire_check_scalar_keys(params, JOB_MAX_DEPTH, &err) == 0 && wire_read(params).type == WIRE_MAP;
}

static void check_accepted(const struct job *job, struct span message) {
    REQUIRE(job->answerable);
    REQUIRE(is_absent_or_within(job->code, message) && text_is_utf8(job->code));
    REQUIRE(!job->params.data || are_sound_params(job->params));
    REQUIRE(job_name_is_valid(span_of(job->policy)) && is_absent_or_name(job->keep));
    REQUIRE(is_absent_or_name(job->after));
    REQUIRE(job->seed >= -1 && job->seed <= UINT32_MAX);
    for (int i = 0; i < LIMIT_COUNT; i++)
        REQUIRE(isfinite(job->limits.of[i]) && job->limits.of[i] >= 0);
    REQUIRE(job_input_count(job) <= JOB_MAX_FRAMES && job->file_count <= JOB_MAX_FILES);
    for (size_t i = 0; i < job->frame_count; i++)
        check_frame(&job->frames[i], message);
    for (size_t i = 0; i < job->file_count; i++)
        check_file(&job->files[i], message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct span message = span_at(data, size);
    struct error err = {""};
    struct job job;
    if (job_parse(message, &job, &err) == 0)
        check_accepted(&job, message);
    else
        REQUIRE(explains(&err));
    check_address(&job, message);
    job_free(&job);
    return 0;
}
