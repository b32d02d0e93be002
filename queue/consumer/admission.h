/* Parsing messages, and telling the admit script what they hold. */
#pragma once

#include "queue/consumer/head_start.h"

struct admission {
    struct control *control;
    struct head_start *head_start;
};

enum message_source {
    FROM_TRIAGE,
    FROM_IN, /* They overtake the messages ahead of them. */
};

/* Sends messages to be admitted, and takes their bytes. `done` is told how many messages
 * are still in `in`. */
void admit_messages(const struct admission *admission, enum message_source source, struct buf *messages,
                    size_t count, control_done *done, void *context);

/* The same for a message past the size limit, which must be the oldest in `triage`. `oversized_count` is the
 * counter `oversized`, as it was before the message was read. */
void admit_oversized(const struct admission *admission, struct span message, int64_t oversized_count,
                     control_done *done, void *context);
