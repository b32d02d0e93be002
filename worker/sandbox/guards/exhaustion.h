/* The limits that a cell meets itself: memory, threads, and the size of a file.
 *
 * The kernel only makes the call fail, and code can catch the exception that follows. So the cell ends where
 * the failure is first seen, in words put together without allocating. */
#pragma once

#include "schemas/event.h"

/* Lowers the rlimits, or gives up. From here on, running out ends the cell. A `threads` of 0 sets no limit on
 * them. It returns how many bytes of private memory the cell has now. */
int64_t exhaustion_set_limits(struct wire_item limits, double file_mb, int64_t threads);

/* Whether the limits are set: never in a zygote or a spare. */
bool exhaustion_is_armed(void);

/* An allocation of `size` bytes has failed. Returns only where the limits are not set. */
void exhaustion_no_memory(double size);

/* Call it before starting a thread. It ends the cell if that thread would pass the limit. */
void exhaustion_check_threads(void);

/* The kernel has refused a thread for `waited_ms` so far. It returns where another try is worthwhile, and
 * otherwise ends the cell. Call it only once the limits are set. */
void exhaustion_thread_refused(int waited_ms);

/* For a request so large that it was refused untried. The error gets its hint here. */
_Noreturn void exhaustion_end_memory(struct job_error error);

_Noreturn void exhaustion_end_output(const char *message);

/* For SIGXFSZ. */
_Noreturn void exhaustion_end_large_file(void);
