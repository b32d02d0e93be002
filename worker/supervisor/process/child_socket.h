/* The supervisor's end of the socket to a zygote or a cell. It never blocks, whatever the other end does. */
#pragma once

#include "base/buf.h"
#include "base/loop.h"
#include "worker/messages.h"

struct child_socket {
    int fd;
    struct watch watch;
    struct buf unsent;
    size_t sent;
    bool left_unread;        /* the peer went without reading all that it was sent */
    bool accepts_descriptor; /* with the next bytes, which come from a cell that has run no job code */
    bool has_descriptor;
    int descriptor;
    void (*readable)(void *context);
    void *context;
};

/* Takes `fd`. */
void child_socket_init(struct child_socket *socket, struct loop *loop, int fd,
                       void (*readable)(void *context), void *context);
void child_socket_close(struct child_socket *socket);

/* Sends what the socket takes now, and the rest when it can. The descriptors go at once or not at all, so
 * they stay the caller's: with some, it fails with -EAGAIN where the socket is full. It fails with -EPIPE
 * where the other end is gone. */
int child_socket_send(struct child_socket *socket, enum cell_message kind, struct span payload,
                      const int *fds, size_t fd_count);

/* Gives the bytes that wait, which live until the next call on any child socket. It gives none where none
 * wait, and at the end of the stream also closes the socket. */
struct span child_socket_receive(struct child_socket *socket);

/* The descriptor that was accepted, which is then the caller's, or -1. */
int child_socket_take_descriptor(struct child_socket *socket);

static inline bool child_socket_is_open(const struct child_socket *socket) {
    return socket->watch.loop;
}
