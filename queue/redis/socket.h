/* One socket to one server, with or without TLS, and the parser of its answers. Every failure is -ENOTCONN.
 */
#pragma once

#include "queue/redis/endpoint.h"
#include "queue/redis/request.h"

#include <sys/types.h>

struct channel;

/* Blocks. `address` is NULL for the endpoint's Unix socket. */
int channel_open(const struct endpoint *endpoint, const struct address *address, int patience_ms,
                 struct channel **ret, struct error *err);

/* For CLEANUP too. */
void channel_close(struct channel **channel);

int channel_fd(const struct channel *channel);

/* These three never block. The first two return how many bytes moved. */
ssize_t channel_write(struct channel *channel, struct span bytes, struct error *err);
ssize_t channel_read(struct channel *channel, struct error *err);
int channel_next_answer(struct channel *channel, redisReply **ret,
                        struct error *err); /* NULL until one is whole */

/* Sends `request` and waits for its answer, even an error, until no byte has moved for `patience_ms`. */
int channel_call(struct channel *channel, struct request *request, int patience_ms, redisReply **ret,
                 struct error *err);
