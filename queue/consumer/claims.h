/* Asking for jobs, and starting those that Redis grants. */
#pragma once

#include "queue/consumer/batches.h"
#include "queue/consumer/head_start.h"

struct claims {
    struct head_start *head_start;
    struct batches *batches;
};

/* A control's `on_claims`, whose context is a `struct claims`. */
void claims_start(void *context, struct control_call *call, const redisReply *claims,
                  const redisReply *ahead);

/* Asks for jobs if some may be waiting. After a lost answer it first has Redis put back what that granted. */
void claims_advance(struct control *control);
