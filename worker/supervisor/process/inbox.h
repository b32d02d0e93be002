/* Cuts the bytes from a zygote or a cell into messages. */
#pragma once

#include "base/buf.h"
#include "worker/messages.h"

/* Starts as {0}. */
struct inbox {
    struct cell_header header;
    size_t header_len;
    struct buf payload;
    bool whole;
};

enum inbox_step {
    INBOX_EMPTY,  /* the bytes are used up */
    INBOX_HEADER, /* `header` is new. Check its length before going on, which allocates that much */
    INBOX_WHOLE,  /* `payload` is complete, and may be taken */
};

/* Takes bytes off the front of `rest`, up to the next thing to report. */
enum inbox_step inbox_next(struct inbox *inbox, struct span *rest);

/* The same for a sender that says only short things: true for each whole message. One that announces more
 * than 64 KiB comes as an empty message of kind 0, after which the stream makes no sense. */
bool inbox_next_short(struct inbox *inbox, struct span *rest);

void inbox_free(struct inbox *inbox);
