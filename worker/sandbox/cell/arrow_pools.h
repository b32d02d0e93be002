/* Arrow's two pools of threads, which calls such as pd.read_parquet start and never end. */
#pragma once

/* Ends their threads, so that the cell can be forked. Arrow starts new ones when it next has work. It does
 * nothing while anything may be using a pool, nor where Arrow lacks one of the functions that this needs. */
void arrow_pools_empty(void);
