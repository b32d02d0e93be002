/* A job's metrics often come as a Series, or as a dict with numbers for keys. Both deserve columns. */
#pragma once

#include "cli/render/sweep_table.h"

/* Turns each such `value` into a plain map. It starts Python only where there is one, and once. Where that
 * fails, the rows stay as they are. */
void sweep_values_unfold(struct sweep_table *table);
