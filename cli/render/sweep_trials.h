/* The best of many trials owes something to luck, so a sweep that is sorted by a score says how much. */
#pragma once

#include "cli/render/sweep_table.h"

/* Says on stderr how many trials the first row is the best of, and its deflated Sharpe ratio where the points
 * gave returns. It starts Python only where they may have. */
void sweep_trials_show(const struct sweep_table *table);
