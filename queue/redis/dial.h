/* Finding the primary that holds a queue, and logging in to it. Every failure is -ENOTCONN. */
#pragma once

#include "base/loop.h"
#include "queue/redis/socket.h"

struct dialled {
    struct channel *channel;
    struct address primary; /* empty for a Unix socket */
};

/* Blocks. With a `queue`, the channel leads to its primary. With NULL it leads to one of the endpoint's
 * Sentinels, and turns readable when that Sentinel sees a failover. */
int dial(const struct endpoint *endpoint, const char *queue, struct dialled *ret, struct error *err);

/* The same on a task thread. `done` gets the channel, which is NULL on failure, unless the dial was
 * cancelled. */
typedef void dial_callback(void *context, struct dialled dialled, const char *why);
struct dialling *dial_start(struct loop *loop, const struct endpoint *endpoint, const char *queue,
                            dial_callback *done, void *context);
void dial_cancel(struct dialling **dialling);
