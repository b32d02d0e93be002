#include "worker/supervisor/process/inbox.h"

#include <string.h>

enum {
    LONGEST_SHORT = 64 << 10,
    /* A header alone gets no memory. Room for a whole payload is made once this much of it has come. */
    PROOF_OF_LENGTH = 256 << 10,
};

static struct span take_up_to(struct span *rest, size_t wanted) {
    struct span taken = span_at(rest->data, wanted < rest->len ? wanted : rest->len);
    if (taken.len > 0)
        *rest = span_at(rest->data + taken.len, rest->len - taken.len);
    return taken;
}

enum inbox_step inbox_next(struct inbox *inbox, struct span *rest) {
    if (inbox->whole) {
        inbox->whole = false;
        inbox->header_len = inbox->payload.len = 0;
    }
    if (inbox->header_len < sizeof inbox->header) {
        struct span part = take_up_to(rest, sizeof inbox->header - inbox->header_len);
        if (part.len > 0)
            memcpy((uint8_t *)&inbox->header + inbox->header_len, part.data, part.len);
        inbox->header_len += part.len;
        return inbox->header_len == sizeof inbox->header ? INBOX_HEADER : INBOX_EMPTY;
    }
    size_t missing = inbox->header.len - inbox->payload.len;
    buf_reserve(&inbox->payload, inbox->payload.len >= PROOF_OF_LENGTH ? missing : 0);
    buf_add_span(&inbox->payload, take_up_to(rest, missing));
    inbox->whole = inbox->payload.len == inbox->header.len;
    return inbox->whole ? INBOX_WHOLE : INBOX_EMPTY;
}

bool inbox_next_short(struct inbox *inbox, struct span *rest) {
    enum inbox_step step;
    while ((step = inbox_next(inbox, rest)) == INBOX_HEADER)
        if (inbox->header.len > LONGEST_SHORT)
            inbox->header = (struct cell_header){0};
    return step == INBOX_WHOLE;
}

void inbox_free(struct inbox *inbox) {
    buf_free(&inbox->payload);
    *inbox = (struct inbox){0};
}
