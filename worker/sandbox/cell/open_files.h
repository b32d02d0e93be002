/* The files that a step leaves open. A fork would share each one's position with its parent and its siblings,
 * and would write to its parent's copy. So they are closed when the step ends, and opened again by the next.
 */
#pragma once

#include "worker/messages.h"

#include <stdbool.h>

/* Whether a file is open for writing, so that Python may hold bytes for it that are not yet written. */
bool open_files_are_written(void);

/* Notes and closes them all, and keeps their numbers taken. Where one could not be opened again, it closes
 * none and says why. */
enum fork_obstacle open_files_set_aside(void);

/* Opens them again, in this process's own folder, and goes back to the working folder that the step left. It
 * does nothing unless they are set aside. */
void open_files_restore(void);
