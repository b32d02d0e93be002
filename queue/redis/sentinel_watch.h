/* Watches a Sentinel for failovers.
 *
 * A primary that Sentinel has replaced goes on accepting writes, all of which will be lost, until Sentinel
 * gets round to demoting it some seconds later. Its clients can learn sooner only from a Sentinel. */
#pragma once

#include "base/loop.h"
#include "queue/redis/endpoint.h"

/* `named` gets the primary's address at the start, after each failover, and now and then besides. It may free
 * the lookout. */
struct lookout *lookout_new(struct loop *loop, const struct endpoint *endpoint,
                            void (*named)(void *context, const struct address *primary), void *context);
void lookout_free(struct lookout *lookout);
