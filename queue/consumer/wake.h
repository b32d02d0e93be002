/* Waiting on the worker's own list in Redis, where scripts say that a job is ready or was cancelled. */
#pragma once

#include "queue/consumer/heartbeat.h"

struct wake {
    struct control *control;
    struct heartbeat *heartbeat;
    struct link *link;
    struct timer pause;
};

void wake_start(struct wake *wake, struct control *control, struct heartbeat *heartbeat);
void wake_stop(struct wake *wake);
