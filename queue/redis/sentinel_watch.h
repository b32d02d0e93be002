/* Watches a Sentinel for failovers.
 *
 * A primary that Sentinel has replaced goes on accepting writes, all of which will be lost, until Sentinel
 * demotes it some seconds later. Its clients can learn sooner only from a Sentinel. */
#pragma once

#include "base/loop.h"
#include "queue/redis/endpoint.h"

/* `named` is given the primary's address at the start, after each failover, and every 15 seconds. It may free
 * the watch. */
struct sentinel_watch *sentinel_watch_new(struct loop *loop, const struct endpoint *endpoint,
                                          void (*named)(void *context, const struct address *primary),
                                          void *context);
void sentinel_watch_free(struct sentinel_watch *watch);
