/* One socket to one server, with or without TLS, and the parser of its answers.
 *
 * A call fails with -ETIMEDOUT where the server stays silent for `timeout_ms`, and otherwise with -ENOTCONN.
 */
#pragma once

#include "queue/redis/endpoint.h"
#include "queue/redis/request.h"

#include <sys/types.h>

struct redis_socket;

/* Blocks. `address` is NULL for the endpoint's Unix socket. */
int redis_socket_open(const struct endpoint *endpoint, const struct address *address, int timeout_ms,
                      struct redis_socket **ret, struct error *err);

/* Also serves as a CLEANUP function. */
void redis_socket_close(struct redis_socket **sock);

int redis_socket_fd(const struct redis_socket *sock);

/* These two never block, and return how many bytes they moved. */
ssize_t redis_socket_write(struct redis_socket *sock, struct span bytes, struct error *err);
ssize_t redis_socket_read(struct redis_socket *sock, struct error *err);

/* Takes an answer from the bytes read so far. `*ret` is NULL if they hold no whole answer. */
int redis_socket_next_answer(struct redis_socket *sock, redisReply **ret, struct error *err);

/* Sends `request` and waits for its answer, which may be an error. */
int redis_socket_call(struct redis_socket *sock, struct request *request, int timeout_ms, redisReply **ret,
                      struct error *err);
