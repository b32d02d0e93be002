/* The limits that a cell meets itself: memory, and the size of a file.
 *
 * The kernel only makes the call fail, and code can catch the exception that follows. So the cell ends where
 * the failure is first seen, in words put together without allocating. */
#pragma once

#include "schemas/event.h"

/* Lowers the rlimits, or gives up. From here on, running out ends the cell. */
void exhaustion_set_limits(struct wire_item limits, double file_mb);

/* Whether the limits are set: never in a zygote or a spare. */
bool exhaustion_is_armed(void);

/* An allocation of `size` bytes has failed. Returns only where the limits are not set. */
void exhaustion_no_memory(double size);

/* For a request so large that it was refused untried. The error gets its hint here. */
_Noreturn void exhaustion_end_memory(struct job_error error);

_Noreturn void exhaustion_end_output(const char *message);

/* For SIGXFSZ. */
_Noreturn void exhaustion_end_large_file(void);
