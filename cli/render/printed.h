/* What a job prints, passed on to our own stdout and stderr piece by piece. It stays text. */
#pragma once

#include "queue/live.h"

/* Starts as {0}. */
struct printer {
    bool mid_line[PRINTED_COUNT];
    bool holds_return[PRINTED_COUNT]; /* The last piece ended in \r, and the next may start with \n. */
};

void printer_add(struct printer *printer, enum printed stream, struct span text);

/* Ends the lines that the job left open. */
void printer_end(struct printer *printer);

/* A reader that shows its text through `printer`, and says on stderr when the job starts again. */
struct live_reader printer_reader(struct printer *printer);
