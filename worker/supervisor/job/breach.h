/* The ends that the supervisor itself gives a job, and the words for them: limits, crashes and forged
 * messages. */
#pragma once

#include "schemas/limits.h"
#include "schemas/reply.h"

enum breach {
    BREACH_NONE,
    BREACH_CPU,
    BREACH_WALL,
    BREACH_OUTPUT,  /* the detail says what did not fit */
    BREACH_SCRATCH, /* the detail says which cap */
    BREACH_FORGERY, /* the detail says what was wrong with the message */
    BREACH_DEATH,   /* the detail says how the cell died */
};

/* Sets the status and the error, and adds the event. `line` is the job's line that was running, or 0. */
void breach_record(struct outcome *outcome, enum breach breach, const char *detail,
                   const struct limits *limits, struct span code, int64_t line);

/* Ends a job that never reached a cell, or whose value cannot be used. `hint` may be NULL. */
void outcome_refuse(struct outcome *outcome, enum status status, const char *type, const char *message,
                    const char *hint);
