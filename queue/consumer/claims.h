/* Asking for jobs, and starting those that Redis grants. */
#pragma once

#include "queue/consumer/head_start.h"

/* A control's `on_claims`, whose context is the consumer's head start. */
void claims_start(void *head_start, struct control_call *call, const redisReply *claims);

/* Asks for jobs if some may be waiting. After a lost answer it first has Redis put back what that granted. */
void claims_advance(struct control *control);
