/* A job, as the orchestrator sends it. docs/protocol.md describes the fields. */
#pragma once

#include "schemas/check.h"
#include "schemas/limits.h"

enum {
    JOB_MAX_BYTES = 8 << 20,
    JOB_MAX_DEPTH = 32,
    JOB_MAX_CODE = 1 << 20,
    JOB_MAX_META = 16 << 10,
    JOB_MAX_NAME = 128,
    JOB_MAX_SCORE = 256,
    JOB_MAX_TTL_S = INT32_MAX,
    JOB_DEFAULT_TTL_S = 86400,
    JOB_TIME_TEXT = sizeof "2024-01-31T16:00:00.000000000Z",
    JOB_MAX_FRAMES = 200, /* their descriptors reach a cell in one message */
};

enum priority {
    PRIORITY_HIGH,
    PRIORITY_NORMAL,
    PRIORITY_LOW,
};

enum dead_letter_mode {
    DEAD_LETTER_FAULTS,
    DEAD_LETTER_ALL,
    DEAD_LETTER_NONE,
};

/* How the tables in a job's value are sent. schemas/values.md describes the forms. */
enum table_form {
    TABLES_NATIVE,
    TABLES_ARROW,
    TABLES_PLAIN,
    TABLE_FORM_COUNT,
};

extern const char *const table_form_names[TABLE_FORM_COUNT];

struct job_frame {
    struct span variable;
    struct span ref;     /* a name or an id */
    struct span since;   /* ISO 8601 text, or absent */
    struct span until;   /* the same */
    struct span columns; /* a packed list, or absent */
    double lag_s;
    char since_text[JOB_TIME_TEXT],
        until_text[JOB_TIME_TEXT]; /* where a bound that came as a timestamp points */
};

/* The spans point into the message, which must outlive the job, or into `frames`. */
struct job {
    bool answerable; /* `run` and `iteration` are sound, so there is a reply key */
    char run[JOB_MAX_NAME + 1];
    int64_t iteration;
    char id[JOB_MAX_NAME + 1]; /* "" where absent */
    struct span code;          /* without its Markdown fence */
    struct job_frame *frames;
    size_t frame_count;
    struct job_file *files; /* schemas/job_files.h */
    size_t file_count;
    size_t stored_file_count;
    struct span packed_files; /* the field as it came, or absent */
    struct span params;       /* a packed map, or absent */
    struct span score;        /* the key or variable that the placebo check judges, or absent */
    char policy[JOB_MAX_NAME + 1];
    struct limits limits;
    enum priority priority;
    int64_t seed;                /* -1 where absent */
    char keep[JOB_MAX_NAME + 1]; /* "" where absent */
    bool checks[CHECK_COUNT];
    bool checkpoint;
    bool has_checkpoint;          /* Version 0.1.0 refuses the field even where it is false. */
    char after[JOB_MAX_NAME + 1]; /* "" where absent */
    enum table_form tables;
    bool has_tables; /* Version 0.1.0 refuses the field even where it is `native`. */
    bool live;
    bool has_live; /* Version 0.1.0 refuses the field even where it is false. */
    enum dead_letter_mode dead_letter;
    int64_t ttl_s;
    struct span meta; /* a packed map, or absent */
};

/* Fills `job`, with defaults for what is absent. On failure `err` names the cause, and `job` still holds what
 * could be read of `run`, `iteration`, `id`, `meta`, `ttl_s` and `dead_letter`, so that the sender can be
 * told, also for a message that is too large, too deep or broken further on. Call job_free either way. */
int job_parse(struct span message, struct job *job, struct error *err);
void job_free(struct job *job);

/* How many checks it asks for. */
size_t job_check_count(const struct job *job);

/* The alphabet of runs, ids, queues, policies and frame names. */
#define JOB_NAME_RULE "1 to 128 of A-Z a-z 0-9 . _ -"
bool job_name_is_valid(struct span name);

/* The text inside one enclosing Markdown fence, or `code` itself. */
struct span job_unfence(struct span code);
