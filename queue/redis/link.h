/* A connection to the Redis that holds one queue, driven by the event loop, which it never blocks.
 *
 * It connects as a `conn` does, keeps trying for ever, and drops a connection that falls silent. Requests are
 * pipelined, and answered in order unless a script had to be sent again. */
#pragma once

#include "base/loop.h"
#include "queue/redis/endpoint.h"
#include "queue/redis/request.h"

struct link;

struct link_options {
    const struct endpoint *endpoint; /* must outlive the link */
    const char *queue;
    int silence_ms; /* The connection is dropped after this long with no progress, plus a request's
                       `block_ms`. */

    /* `why` is NULL when the link comes up. Otherwise it went down, after its open requests failed, or an
     * attempt to connect failed for a reason other than the last one. */
    void (*changed)(void *context, const char *why);
    void *context;
};

/* `result` is 0 with an answer that lives until the callback returns, or one of conn_call's errors, which
 * `why` explains. The callback runs exactly once, from the loop, and may send more. */
typedef void link_callback(void *context, int result, const redisReply *answer, const char *why);

struct link *link_new(struct loop *loop, const struct link_options *options);

/* Open requests fail with -ECANCELED before it returns. Not for use inside the link's own callbacks. */
void link_free(struct link *link);

bool link_is_up(const struct link *link);

/* Writes at once where the socket allows. While the link is down the request fails with -ENOTCONN. `done` may
 * be NULL. */
void link_send(struct link *link, struct request *request, link_callback *done, void *context);

/* The same for `count` copies of a plain command. They go in one write, so Redis reads and answers them
 * together. `done` runs for each. */
void link_send_copies(struct link *link, struct request *request, size_t count, link_callback *done,
                      void *context);

/* Drops the connection and makes a new one, as when another link has learnt of a failover. */
void link_reset(struct link *link, const char *why);
