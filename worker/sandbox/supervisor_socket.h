/* The socket to the supervisor. A process that finds it closed or broken exits: nobody is left to tell. */
#pragma once

#include "base/buf.h"
#include "worker/messages.h"

#include <sys/uio.h>

struct message {
    enum cell_message kind;
    struct buf payload;
    size_t fd_count;
    int fds[CELL_MAX_FDS];
};

/* Waits for the next message. `message` starts as {0}, and its payload's room is used again. */
void channel_receive(struct message *message);
bool channel_has_message(void);

/* Waits for a message that must be of this kind, and have no payload. */
void channel_await(enum cell_message kind);

/* Keeps other threads' messages out of what this one writes. False where this thread has the channel already,
 * which a signal handler may find; it must then write nothing. All from here down is async-signal-safe. */
bool channel_acquire(void);
void channel_release(void);

/* For the thread that has the channel. `pieces` is used up. */
void channel_write(struct iovec *pieces, size_t count);

/* One whole message. */
void channel_send(enum cell_message kind, struct span payload);

/* Sends CELL_BROKEN, and exits. */
_Noreturn void channel_give_up(const char *reason);

static inline struct iovec piece_of(const void *data, size_t len) {
    return (struct iovec){(void *)data, len};
}
