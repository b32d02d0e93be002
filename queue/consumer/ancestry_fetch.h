/* Fetching a running job's ancestry on a thread, through any outage. */
#pragma once

#include "queue/consumer/core.h"

/* See consumer_fetch_ancestry. */
struct ancestry_fetch *ancestry_fetch_start(const struct core *core, const struct local_job *job,
                                            bool with_kept_frames, ancestry_callback *done, void *context);
void ancestry_fetch_cancel(struct ancestry_fetch *fetch);
