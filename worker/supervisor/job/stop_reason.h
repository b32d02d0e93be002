/* Why a job stopped, where the supervisor decides that and not the cell, and how the reply words each reason.
 */
#pragma once

#include "schemas/limits.h"
#include "schemas/reply.h"

enum stop_reason {
    STOP_NONE,
    STOP_CPU,
    STOP_WALL,
    STOP_MEMORY,
    STOP_INHERITED_MEMORY, /* the detail is the message */
    STOP_THREADS,          /* the detail is the limit */
    STOP_OUTPUT,           /* the detail says what did not fit */
    STOP_SCRATCH,          /* the detail says which cap */
    STOP_BAD_MESSAGE,      /* the detail says what was wrong with the message */
    STOP_DEATH,            /* the detail says how the cell died */
    STOP_NO_CELL,          /* the detail says why the job could not be given to a cell */
};

/* Sets the status and the error, and adds the event. `line` is the job's line that was running, or 0. */
void stop_reason_record(struct outcome *outcome, enum stop_reason reason, const char *detail,
                        const struct limits *limits, struct span code, int64_t line);

/* Ends a job that never reached a cell, or whose value cannot be used. `hint` may be NULL. */
void outcome_refuse(struct outcome *outcome, enum status status, const char *type, const char *message,
                    const char *hint);
