/* A reply: what came of a job. docs/protocol.md describes the fields. */
#pragma once

#include "schemas/check.h"
#include "schemas/event.h"

enum {
    REPLY_MAX_INLINE = 256 << 10,
    /* What cannot move to `more` must fit inline, so a reply's packed events stay under this. */
    REPLY_MAX_EVENT_BYTES = 160 << 10,
    /* A reply whose value, printed text and artifacts come to no more than this is stored even in a full
     * Redis. */
    REPLY_SMALL_BULK = 16 << 10,
};

enum status {
    STATUS_OK,
    STATUS_ERROR,
    STATUS_REJECTED,
    STATUS_DENIED,
    STATUS_LIMIT,
    STATUS_CRASHED,
    STATUS_INVALID,
    STATUS_FAILED,
    STATUS_CANCELLED,
    STATUS_COUNT,
};

extern const char *const status_names[STATUS_COUNT];

/* How a job with `after` came by its checkpoint. */
enum resumed {
    RESUMED_NOT,
    RESUMED_MEMORY,
    RESUMED_REPLAY,
};

/* The part of a reply that running the job decides. The queue adds whose it is. Starts as {0}. */
struct outcome {
    enum status status;
    struct buf value; /* packed; empty for nil */
    struct buf
        converted; /* Where `keep` needs `value` to be native, this is the form that `tables` asks for. */
    struct buf preview; /* text */
    struct buf out;     /* stdout, as the bytes came */
    struct buf err;     /* stderr, the same */
    struct buf error;   /* packed; empty for nil */
    struct buf events;  /* `event_count` packed events, one after another */
    size_t event_count;
    struct buf artifacts; /* `artifact_count` packed pairs of a name and bytes */
    size_t artifact_count;
    struct buf verdicts[CHECK_COUNT]; /* packed; each is empty where it was not asked for */
    struct buf provenance;            /* packed */
    struct buf versions;              /* packed, for the provenance; empty where they are just the zygote's */
    struct buf dropped;               /* packed; empty unless outcome_drop_bulk has taken something */
    struct buf notes;                 /* `note_count` packed texts, one after another */
    size_t note_count;
    bool checkpoint_held; /* The job's own state has stayed in this worker's memory. */
    enum resumed resumed;
    double run_ms;
    double cpu_ms;
    double peak_memory_mb;
};

/* Leaves out an event that would take the packed events to REPLY_MAX_EVENT_BYTES. */
void outcome_add_event(struct outcome *outcome, const struct event *event);

/* Keeps the first 1 KiB of `text`, and the first 20 notes. */
void outcome_add_note(struct outcome *outcome, const char *text);

/* The packed value that the reply holds; empty for nil. */
struct span outcome_sent_value(const struct outcome *outcome);

/* Sets the status and the error, in place of any before, and drops the value. */
void outcome_fail(struct outcome *outcome, enum status status, const struct job_error *error);

/* Makes it the outcome of a cancelled job, which keeps what it printed and its usage. */
void outcome_cancel(struct outcome *outcome);

void outcome_free(struct outcome *outcome);
