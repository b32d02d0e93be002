/* Enforcement events, shown under the source lines that they are about. */
#pragma once

#include "schemas/wire.h"

/* Prints the packed list `events` on stdout. `code` is the source as it ran, without a Markdown fence. */
void print_findings(struct span code, const char *filename, struct wire_item events);

/* The same for an error: {type, message, line}. */
void print_error_line(struct span code, const char *filename, struct wire_item error);
