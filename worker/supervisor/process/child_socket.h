/* The supervisor's end of the socket to a zygote or a cell. It never blocks, whatever the other end does. */
#pragma once

#include "base/buf.h"
#include "base/loop.h"
#include "worker/messages.h"

struct channel {
    int fd;
    struct watch watch;
    struct buf unsent;
    size_t sent;
    bool left_unread; /* the peer went without reading all that it was sent */
    void (*readable)(void *context);
    void *context;
};

/* Takes `fd`. */
void channel_init(struct channel *channel, struct loop *loop, int fd, void (*readable)(void *context),
                  void *context);
void channel_shut(struct channel *channel);

/* Sends what the socket takes now, and the rest when it can. The descriptors go at once or not at all, so
 * they stay the caller's: with some, it fails with -EAGAIN where the socket is full. It fails with -EPIPE
 * where the other end is gone. */
int channel_send(struct channel *channel, enum cell_message kind, struct span payload, const int *fds,
                 size_t fd_count);

/* Gives the bytes that wait, which live until the next call on any channel. It gives none where none wait,
 * and at the end of the stream also closes the channel. */
struct span channel_receive(struct channel *channel);

static inline bool channel_is_open(const struct channel *channel) {
    return channel->watch.loop;
}
