/* What a cell says while it runs a job. The cell may be hostile native code, so nothing is taken on trust:
 * each message is checked, and packed again or refused. */
#pragma once

#include "schemas/reply.h"
#include "worker/messages.h"
#include "worker/supervisor/host_fault.h"
#include "worker/supervisor/process/inbox.h"

/* Starts as {.output_limit = N}. */
struct report {
    uint64_t output_limit; /* in bytes, over stdout, stderr, the value and the artifacts together */
    struct inbox inbox;
    struct outcome outcome;
    bool ended;            /* CELL_RESULT or CELL_BROKEN has come, and the outcome has its status */
    int64_t line;          /* of CELL_LINE, or 0 */
    int64_t suspect_line;  /* where the scan saw what looks like look-ahead, or 0 */
    int64_t private_bytes; /* of CELL_FRAMES_OPEN or the start of a chain, or 0 */
    bool lacked_thread;    /* it says that it ended because it could not start a thread */
    struct buf pick;       /* of CELL_PICK, unchecked: only another cell reads it */
    struct buf snapshot;   /* of CELL_SNAPSHOT */
    bool has_snapshot;
    struct buf compiled; /* of CELL_COMPILED */
    bool has_compiled;
    enum fork_obstacle obstacle;  /* that a chain cell says it has */
    struct host_fault host_fault; /* set by the execution, never by the cell */
};

/* Takes the next bytes from the cell's socket; those after the result are ignored. Fails with -EFBIG for a
 * message that would pass the output limit, and with -EBADMSG for one that no sound cell sends. */
int report_feed(struct report *report, struct span bytes, struct error *err);

/* Checks that a stock decoder can read the value. It takes time in proportion to the value's size. */
int report_check_value(const struct report *report, struct error *err);

/* How many more bytes of output fit. */
uint64_t report_room(const struct report *report);

/* Keeps only the start and the end of stdout and stderr, each where it is longer than `longest` bytes, with a
 * line between them that says how much was left out. */
void report_shorten_printed(struct report *report, size_t longest);

/* "Type: message", of a report that is not ok. To be freed. */
char *report_describe_failure(const struct report *report);

void report_free(struct report *report);
