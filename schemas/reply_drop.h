/* Making a reply small when Redis has no room for it. */
#pragma once

#include "schemas/reply.h"

/* Cuts long printed text to its head and tail, drops a large value and artifacts, and notes in `dropped` how
 * many bytes each field lost. An `ok` job that loses its value or artifacts becomes `failed`. */
void outcome_drop_bulk(struct outcome *outcome);
