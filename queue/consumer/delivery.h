/* Getting the ends of jobs into Redis, however many tries that takes. */
#pragma once

#include "queue/consumer/control.h"

/* Packs the reply for the job's `outcome`, if that needs no upload. False otherwise. */
bool delivery_pack(const struct control *control, struct local_job *job);

/* Finishes jobs whose replies are packed, in one call. It asks for `ahead` jobs to follow the first that it
 * claims. `in_slot` is NULL, or a job of their batch that has taken over its slot. */
void delivery_send(struct control *control, const struct job_group *group, int ahead,
                   const struct local_job *in_slot);

/* Packs, uploads and finishes one job, whose `outcome` is filled in. */
void delivery_finish(struct control *control, struct local_job *job);

void delivery_requeue(struct control *control, const struct job_group *group);

/* Sends again the uploads and ends that have failed. */
void delivery_retry(struct control *control);
