#include "worker/supervisor/process/child_socket.h"

#include "base/io.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

static void flush(struct channel *channel) {
    ssize_t sent = send(channel->fd, channel->unsent.data + channel->sent,
                        channel->unsent.len - channel->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return;
    channel->sent += sent > 0 ? (size_t)sent : 0;
    if (sent < 0 || channel->sent == channel->unsent.len) {
        buf_free(&channel->unsent);
        channel->sent = 0;
        watch_change(&channel->watch, EPOLLIN);
    }
}

static void on_ready(void *context, uint32_t events) {
    struct channel *channel = context;
    if (events & EPOLLOUT)
        flush(channel);
    if (events & ~(uint32_t)EPOLLOUT)
        channel->readable(channel->context);
}

void channel_init(struct channel *channel, struct loop *loop, int fd, void (*readable)(void *context),
                  void *context) {
    *channel = (struct channel){.fd = fd, .readable = readable, .context = context};
    watch_start(&channel->watch, loop, fd, EPOLLIN, on_ready, channel);
}

void channel_shut(struct channel *channel) {
    if (!channel_is_open(channel))
        return;
    watch_stop(&channel->watch);
    close_fd(&channel->fd);
    buf_free(&channel->unsent);
}

static ssize_t send_with_fds(int socket, struct iovec parts[2], const int *fds, size_t fd_count) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(CELL_MAX_FDS * sizeof(int))];
    } control = {0};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    if (fd_count > 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fd_count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    ssize_t sent = sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    return sent < 0 && errno == EAGAIN ? 0 : sent;
}

int channel_send(struct channel *channel, enum cell_message kind, struct span payload, const int *fds,
                 size_t fd_count) {
    if (!channel_is_open(channel))
        return -EPIPE;
    if (fd_count > CELL_MAX_FDS)
        return -EMFILE;
    struct cell_header header = {kind, (uint32_t)payload.len};
    struct iovec parts[2] = {{&header, sizeof header}, {(void *)payload.data, payload.len}};
    ssize_t sent = channel->unsent.len > 0 ? 0 : send_with_fds(channel->fd, parts, fds, fd_count);
    if (sent < 0)
        return errno == ECONNRESET ? -EPIPE : -errno;
    if (sent == 0 && fd_count > 0) /* they can travel only with the first byte */
        return -EAGAIN;
    if ((size_t)sent < sizeof header + payload.len) {
        buf_add(&channel->unsent, &header, sizeof header);
        buf_add_span(&channel->unsent, payload);
        channel->sent += (size_t)sent;
        watch_change(&channel->watch, EPOLLIN | EPOLLOUT);
    }
    return 0;
}

struct span channel_receive(struct channel *channel) {
    static uint8_t bytes[256 << 10];
    if (!channel_is_open(channel))
        return (struct span){0};
    /* With no room for control data, the kernel discards any descriptor that a cell tries to pass us. */
    ssize_t got = recv(channel->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got > 0)
        return span_at(bytes, (size_t)got);
    channel->left_unread = got < 0 && errno == ECONNRESET;
    if (got == 0 || errno != EAGAIN)
        channel_shut(channel);
    return (struct span){0};
}
