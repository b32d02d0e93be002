#include "schemas/job.h"

#include "schemas/field.h"
#include "schemas/job_files.h"
#include "schemas/job_frames.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum field {
    /* Those that say how to answer come first. They are read even from a broken message. */
    FIELD_RUN,
    FIELD_ITERATION,
    FIELD_ID,
    FIELD_META,
    FIELD_TTL_S,
    FIELD_DEAD_LETTER,

    FIELD_CODE,
    FIELD_V,
    FIELD_FRAMES,
    FIELD_PARAMS,
    FIELD_POLICY,
    FIELD_LIMITS,
    FIELD_PRIORITY,
    FIELD_SEED,
    FIELD_KEEP,
    FIELD_CHECK,
    FIELD_SCORE,
    FIELD_TABLES,
    FIELD_FILES,
    FIELD_LIVE,
    FIELD_CHECKPOINT,
    FIELD_AFTER,
    FIELD_COUNT,
};

static const char *const field_names[FIELD_COUNT] = {
    "run",    "iteration", "id",     "meta",   "ttl_s",      "dead_letter", "code", "v",
    "frames", "params",    "policy", "limits", "priority",   "seed",        "keep", "check",
    "score",  "tables",    "files",  "live",   "checkpoint", "after",
};
const char *const table_form_names[TABLE_FORM_COUNT] = {"native", "arrow", "plain"};
static const char *const priority_names[] = {"high", "normal", "low"};
static const char *const dead_letter_names[] = {"faults", "all", "none"};

bool job_name_is_valid(struct span name) {
    for (size_t i = 0; i < name.len; i++) {
        uint8_t letter = name.data[i];
        if (letter >= 0x80 || !(isalnum(letter) || letter == '.' || letter == '_' || letter == '-'))
            return false;
    }
    return name.len > 0 && name.len <= JOB_MAX_NAME;
}

struct span job_unfence(struct span code) {
    size_t start = 0, end = code.len, marks = 0;
    while (start < end && isspace(code.data[start]))
        start++;
    while (end > start && isspace(code.data[end - 1]))
        end--;
    if (start == end || (code.data[start] != '`' && code.data[start] != '~'))
        return code;
    uint8_t mark = code.data[start];
    while (start + marks < end && code.data[start + marks] == mark)
        marks++;
    const uint8_t *newline = memchr(code.data + start, '\n', end - start);
    if (marks < 3 || !newline)
        return code;

    size_t first = (size_t)(newline - code.data) + 1, last = end;
    while (last > first && code.data[last - 1] == mark)
        last--;
    if (end - last < marks)
        return code;
    while (last > first && (code.data[last - 1] == ' ' || code.data[last - 1] == '\t'))
        last--;
    return span_at(code.data + first, last - first);
}

static int read_name(struct wire_item value, const char *name, char ret[static JOB_MAX_NAME + 1],
                     struct error *err) {
    if (value.type != WIRE_STR || !job_name_is_valid(value.body))
        return field_refuse(name, "a string of " JOB_NAME_RULE, value, err);
    memcpy(ret, value.body.data, value.body.len);
    ret[value.body.len] = '\0';
    return 0;
}

static int read_code(struct wire_item value, struct job *job, struct error *err) {
    if (value.type != WIRE_STR)
        return field_refuse("code", "a string", value, err);
    if (value.body.len > JOB_MAX_CODE)
        return fail(err, EINVAL, "`code` is %zu bytes, and the limit is 1 MiB", value.body.len);
    job->code = job_unfence(value.body);
    return 0;
}

static int read_meta(struct wire_item value, struct job *job, struct error *err) {
    if (value.type != WIRE_MAP)
        return field_refuse("meta", "a map", value, err);
    if (value.raw.len > JOB_MAX_META)
        return fail(err, EINVAL, "`meta` is %zu bytes, and the limit is 16 KiB", value.raw.len);
    if (wire_check(value.raw, JOB_MAX_DEPTH - 1, err) < 0)
        return fail(err, EINVAL, "`meta` comes back in the reply, where a stock decoder would refuse it: %s",
                    err->text);
    job->meta = value.raw;
    return 0;
}

static int read_checks(struct wire_item value, struct job *job, struct error *err) {
    struct wire_item check;
    if (value.type != WIRE_ARRAY)
        return field_refuse("check", "a list, such as [\"lookahead\"]", value, err);
    for (struct span rest = value.body; wire_next(&rest, &check);) {
        int choice = field_choice(check, "check[]", check_names, CHECK_COUNT, err);
        if (choice < 0)
            return -EINVAL;
        job->checks[choice] = true;
    }
    return 0;
}

static int read_score(struct wire_item value, struct job *job, struct error *err) {
    if (value.type != WIRE_STR || value.body.len == 0 || value.body.len > JOB_MAX_SCORE)
        return field_refuse("score", "the name of a key or a variable, of 1 to 256 bytes", value, err);
    job->score = value.body;
    return 0;
}

static int check_version(struct wire_item value, struct error *err) {
    if (value.type == WIRE_NIL || (wire_is_number(value) && value.real == 1))
        return 0;
    return field_refuse("v", "1, the only version of the protocol that this worker speaks", value, err);
}

/* Changes `job` only where the value is sound. */
static int read_field(enum field field, struct wire_item value, struct job *job, struct error *err) {
    const char *name = field_names[field];
    int choice;
    switch (field) {
    case FIELD_RUN:
        return read_name(value, name, job->run, err);
    case FIELD_ITERATION:
        return field_int(value, name, 0, INT64_MAX, &job->iteration, err);
    case FIELD_ID:
        return read_name(value, name, job->id, err);
    case FIELD_META:
        return read_meta(value, job, err);
    case FIELD_TTL_S:
        return field_int(value, name, 1, JOB_MAX_TTL_S, &job->ttl_s, err);
    case FIELD_DEAD_LETTER:
        choice = field_choice(value, name, dead_letter_names, COUNT_OF(dead_letter_names), err);
        job->dead_letter = choice < 0 ? job->dead_letter : (enum dead_letter_mode)choice;
        return choice;
    case FIELD_CODE:
        return read_code(value, job, err);
    case FIELD_FRAMES:
        return job_frames_parse(value, job, err);
    case FIELD_FILES:
        return job_files_parse(value, job, err);
    case FIELD_PARAMS:
        if (value.type != WIRE_MAP)
            return field_refuse(name, "a map", value, err);
        job->params = value.raw;
        return 0;
    case FIELD_POLICY:
        return read_name(value, name, job->policy, err);
    case FIELD_LIMITS:
        return limits_parse(value, &job->limits, err);
    case FIELD_PRIORITY:
        choice = field_choice(value, name, priority_names, COUNT_OF(priority_names), err);
        job->priority = choice < 0 ? job->priority : (enum priority)choice;
        return choice;
    case FIELD_TABLES:
        choice = field_choice(value, name, table_form_names, TABLE_FORM_COUNT, err);
        job->tables = choice < 0 ? job->tables : (enum table_form)choice;
        job->has_tables = true;
        return choice;
    case FIELD_SEED:
        return field_int(value, name, 0, UINT32_MAX, &job->seed, err);
    case FIELD_KEEP:
        return read_name(value, name, job->keep, err);
    case FIELD_CHECKPOINT:
        if (value.type != WIRE_BOOL)
            return field_refuse(name, "true or false", value, err);
        job->checkpoint = value.integer;
        job->has_checkpoint = true;
        return 0;
    case FIELD_AFTER:
        return read_name(value, name, job->after, err);
    case FIELD_LIVE:
        if (value.type != WIRE_BOOL)
            return field_refuse(name, "true or false", value, err);
        job->live = value.integer;
        job->has_live = true;
        return 0;
    case FIELD_CHECK:
        return read_checks(value, job, err);
    case FIELD_SCORE:
        return read_score(value, job, err);
    default:
        return check_version(value, err);
    }
}

/* Reads what it takes to tell the sender, as far as the message can be followed. */
static void salvage(struct span message, struct job *job) {
    struct error ignored;
    struct wire_item key, value;
    struct span rest = wire_open_map(message);
    for (int pairs = 0; pairs < 1024 && wire_next_pair(&rest, &key, &value); pairs++)
        for (enum field field = FIELD_RUN; field < FIELD_CODE; field++)
            if (key.type == WIRE_STR && span_is(key.body, field_names[field]))
                read_field(field, value, job, &ignored);
}

static int check_message(struct span message, struct error *err) {
    if (message.len > JOB_MAX_BYTES)
        return fail(err, EINVAL,
                    "the message is %zu bytes, and the limit is 8 MiB; store large data as a frame or a file",
                    message.len);
    if (message.len > 0 && message.data[0] == '{')
        return fail(err, EINVAL, "the message looks like JSON, and must be a msgpack map");
    if (message.len > 1 && memcmp(message.data, "\xd4\x72", 2) == 0)
        return fail(err, EINVAL,
                    "the message is a msgpackr record, and must be a map; set useRecords: false");
    if (wire_check_scalar_keys(message, JOB_MAX_DEPTH, err) < 0)
        return fail(err, EINVAL, "the message cannot be read: %s", err->text);
    if (!wire_open_map(message).data)
        return fail(err, EINVAL, "the message must be a msgpack map, not %s",
                    wire_type_name(wire_read(message).type));
    return 0;
}

static int read_fields(struct span message, struct job *job, struct error *err) {
    struct wire_item map = wire_read(message), key, value;
    /* A later version may have fields that this one lacks. Its sender should hear of the version. */
    if (check_version(wire_get(map, "v"), err) < 0)
        return -EINVAL;
    for (struct span rest = map.body; wire_next_pair(&rest, &key, &value);) {
        int field = field_find(key, NULL, field_names, FIELD_COUNT, err);
        if (field < 0 || (value.type != WIRE_NIL && read_field((enum field)field, value, job, err) < 0))
            return -EINVAL;
    }
    const char *missing = !job->run[0]         ? "run"
                          : job->iteration < 0 ? "iteration"
                          : !job->code.data    ? "code"
                                               : NULL;
    return missing ? fail(err, EINVAL, "`%s` is required", missing) : job_files_check_count(job, err);
}

int job_parse(struct span message, struct job *job, struct error *err) {
    *job = (struct job){.iteration = -1,
                        .policy = "research",
                        .priority = PRIORITY_NORMAL,
                        .seed = -1,
                        .ttl_s = JOB_DEFAULT_TTL_S};
    int result = check_message(message, err);
    if (result == 0)
        result = read_fields(message, job, err);
    if (result < 0)
        salvage(message, job);
    job->answerable = job->run[0] && job->iteration >= 0;
    if (job->iteration < 0)
        job->iteration = 0;
    return result;
}

size_t job_check_count(const struct job *job) {
    size_t count = 0;
    for (enum check check = 0; check < CHECK_COUNT; check++)
        count += job->checks[check];
    return count;
}

void job_free(struct job *job) {
    free(job->frames);
    job->frames = NULL;
    job->frame_count = 0;
    free_pointer(&job->files);
    job->file_count = job->stored_file_count = 0;
}
