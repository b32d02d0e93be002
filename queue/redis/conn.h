/* A blocking connection to the Redis that holds one queue, for commands and for task threads.
 *
 * It connects on first use and again after a failure, each time finding the primary (by Sentinel, or by the
 * queue's Cluster slot), and doing TLS, AUTH and SELECT. One thread uses it at a time. */
#pragma once

#include "queue/redis/endpoint.h"
#include "queue/redis/request.h"

struct conn;

/* `endpoint` must outlive it. */
struct conn *conn_new(const struct endpoint *endpoint, const char *queue);
void conn_free(struct conn *conn);
const char *conn_queue(const struct conn *conn);

/* Counts the connections made so far. Where it has changed, Redis may have lost earlier writes. */
uint64_t conn_epoch(const struct conn *conn);

/* Sends `request` and waits for the answer, which the caller frees; `ret` may be NULL. While the queue's
 * Cluster slot is being moved, it keeps trying for up to 10 seconds. Returns
 *   -ENOTCONN  Redis is unreachable, refused the login, fell silent, is loading or is no longer the primary.
 *              The command may or may not have run. Trying again later is right.
 *   -ENOSPC    Redis is out of memory.
 *   -EREMOTE   Redis answered with another error, which `err` holds. */
int conn_call(struct conn *conn, struct request *request, redisReply **ret, struct error *err);
