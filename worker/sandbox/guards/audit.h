/* Names what the kernel refuses: which path, address or command, and on which line of the job. The kernel
 * does the refusing, so what this misses is refused all the same. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* In the zygote: adds the audit hook, which does nothing until audit_start. */
int audit_prepare(struct error *err);

void audit_start(void);
void audit_stop(void);

/* For confine's `on_denial`. */
void audit_native_denial(const char *rule, const char *call);

/* Records the denial that a job ended on, unless it was seen as it happened. */
void audit_late_denial(struct span rule, struct span subject, int64_t line);
