/* Work done ahead of jobs, in small steps. Each function returns as soon as a message waits, and goes on from
 * there when it is called again. */
#pragma once

#include "base/buf.h"

/* Makes the lazy imports, fills caches and lets the interpreter specialise hot code, for all cells to
 * inherit. Then it arranges its memory for forking, once, reports which measures are on, and runs no more
 * Python. With `insist`, messages have to wait for that. */
void warm_zygote(bool insist);

/* Takes the page faults that a job would otherwise wait for. With the `pages` of CELL_WARM it asks the kernel
 * for just those, and otherwise it works as a job would. True once all is done. */
bool warm_spare(struct span pages);
