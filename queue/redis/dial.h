/* Finding the primary that holds a queue, logging in to it, and checking that paddock can run on it. */
#pragma once

#include "base/loop.h"
#include "queue/redis/socket.h"

struct dialled {
    struct redis_socket *socket;
    struct address primary; /* empty for a Unix socket */
    bool slot_moving;       /* The primary is handing the queue's Cluster slot to another node. */
};

/* Blocks. With a `queue`, the socket leads to its primary. With NULL it leads to one of the endpoint's
 * Sentinels, and turns readable when that Sentinel sees a failover.
 *
 * Fails with -EPROTONOSUPPORT where every server answered and none can hold a queue, else with -ENOTCONN. */
int dial(const struct endpoint *endpoint, const char *queue, struct dialled *ret, struct error *err);

/* The same on a task thread. Unless the dial is cancelled, `done` gets the socket, or NULL and `why`. */
typedef void dial_callback(void *context, struct dialled dialled, const char *why);
struct dialling *dial_start(struct loop *loop, const struct endpoint *endpoint, const char *queue,
                            dial_callback *done, void *context);
void dial_cancel(struct dialling **dialling);

/* For a service's start. It blocks, and fails only where waiting would not help: the server is too old, or
 * cannot run paddock's scripts. A server that cannot be reached passes. */
int dial_refuse_unfit_server(const struct endpoint *endpoint, const char *queue, struct error *err);
