/* Slow, blocking work beside the event loop, such as moving a large frame. */
#pragma once

#include "base/loop.h"

/* Runs `work` on a thread of its own with all signals blocked, then `done` on the loop. `context` belongs to
 * the thread until then. Where no thread can be had, `work` runs at once; `done` still waits for the loop. */
void task_start(struct loop *loop, void (*work)(void *context), void (*done)(void *context), void *context);
