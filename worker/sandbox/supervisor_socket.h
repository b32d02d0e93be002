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

/* Waits for the next message. `message` starts as {0}, and its payload's buffer is reused. */
void supervisor_socket_receive(struct message *message);
bool supervisor_socket_has_message(void);

/* Waits for a message that must be of this kind, and have no payload. */
void supervisor_socket_await(enum cell_message kind);

/* Writes a short message with the descriptor `fd`, unless that is -1. No other thread may be running. */
void supervisor_socket_send_descriptor(enum cell_message kind, struct span payload, int fd);

/* The functions from here down are async-signal-safe. */

/* Keeps other threads from writing in the middle of this thread's message. Returns false if this thread has
 * the lock already, as when a signal handler has interrupted a write. The caller must then write nothing. */
bool supervisor_socket_lock(void);
void supervisor_socket_unlock(void);

/* Writes all of `pieces`, which it modifies. The caller must have the lock. */
void supervisor_socket_write(struct iovec *pieces, size_t count);

/* Takes the lock and writes one whole message. */
void supervisor_socket_send(enum cell_message kind, struct span payload);

/* Sends CELL_BROKEN, and exits. */
_Noreturn void supervisor_socket_give_up(const char *reason);

static inline struct iovec piece_of(const void *data, size_t len) {
    return (struct iovec){(void *)data, len};
}
