/* A reply as text for a person. */
#pragma once

#include "schemas/wire.h"

/* All but what the job printed, which goes through printed.h. Its value, its error, its events and the
 * checks' verdicts go to stdout, and a last line of status and usage to stderr. `code` is the source as it
 * ran. */
int reply_show(struct wire_item reply, struct span code, const char *filename, struct error *err);

/* One line of what went wrong, appended as it came; nothing for a job that is `ok`. */
void reply_add_fault(struct buf *out, struct wire_item reply);
