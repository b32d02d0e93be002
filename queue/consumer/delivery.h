/* Getting a job's end into Redis, however many tries that takes. */
#pragma once

#include "queue/consumer/control.h"

/* Takes what `outcome` holds. */
void delivery_finish(struct control *control, struct local_job *job, struct outcome *outcome);
void delivery_requeue(struct control *control, struct local_job *job);

/* Sends again the uploads and ends that have failed. */
void delivery_retry(struct control *control);
