/* Which pages a process has had to fault in since it was forked. */
#pragma once

#include "base/buf.h"

#include <sys/types.h>

/* Adds a `struct page_run` for each row of them. It adds none where /proc does not tell. */
void touched_pages_list(pid_t pid, struct buf *out);
