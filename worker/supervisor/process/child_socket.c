#include "worker/supervisor/process/child_socket.h"

#include "base/io.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

static void flush(struct child_socket *socket) {
    ssize_t sent = send(socket->fd, socket->unsent.data + socket->sent, socket->unsent.len - socket->sent,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return;
    socket->sent += sent > 0 ? (size_t)sent : 0;
    if (sent < 0 || socket->sent == socket->unsent.len) {
        buf_free(&socket->unsent);
        socket->sent = 0;
        watch_change(&socket->watch, EPOLLIN);
    }
}

static void on_ready(void *context, uint32_t events) {
    struct child_socket *socket = context;
    if (events & EPOLLOUT)
        flush(socket);
    if (events & ~(uint32_t)EPOLLOUT)
        socket->readable(socket->context);
}

void child_socket_init(struct child_socket *socket, struct loop *loop, int fd,
                       void (*readable)(void *context), void *context) {
    *socket = (struct child_socket){.fd = fd, .readable = readable, .context = context};
    watch_start(&socket->watch, loop, fd, EPOLLIN, on_ready, socket);
}

void child_socket_close(struct child_socket *socket) {
    if (!child_socket_is_open(socket))
        return;
    watch_stop(&socket->watch);
    close_fd(&socket->fd);
    close_fd(&(int){child_socket_take_descriptor(socket)});
    buf_free(&socket->unsent);
}

static ssize_t send_with_fds(int fd, struct iovec parts[2], const int *fds, size_t fd_count) {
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
    ssize_t sent = sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    return sent < 0 && errno == EAGAIN ? 0 : sent;
}

int child_socket_send(struct child_socket *socket, enum cell_message kind, struct span payload,
                      const int *fds, size_t fd_count) {
    if (!child_socket_is_open(socket))
        return -EPIPE;
    if (fd_count > CELL_MAX_FDS)
        return -EMFILE;
    struct cell_header header = {kind, (uint32_t)payload.len};
    struct iovec parts[2] = {{&header, sizeof header}, {(void *)payload.data, payload.len}};
    ssize_t sent = socket->unsent.len > 0 ? 0 : send_with_fds(socket->fd, parts, fds, fd_count);
    if (sent < 0)
        return errno == ECONNRESET ? -EPIPE : -errno;
    if (sent == 0 && fd_count > 0) /* they can travel only with the first byte */
        return -EAGAIN;
    if ((size_t)sent < sizeof header + payload.len) {
        buf_add(&socket->unsent, &header, sizeof header);
        buf_add_span(&socket->unsent, payload);
        socket->sent += (size_t)sent;
        watch_change(&socket->watch, EPOLLIN | EPOLLOUT);
    }
    return 0;
}

static ssize_t receive_with_descriptor(struct child_socket *socket, void *bytes, size_t room) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, room},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(socket->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got;
    socket->accepts_descriptor = false;
    socket->has_descriptor = control.header.cmsg_len == CMSG_LEN(sizeof(int));
    memcpy(&socket->descriptor, control.bytes + CMSG_LEN(0), sizeof(int));
    return got;
}

int child_socket_take_descriptor(struct child_socket *socket) {
    int fd = socket->has_descriptor ? socket->descriptor : -1;
    socket->has_descriptor = false;
    return fd;
}

struct span child_socket_receive(struct child_socket *socket) {
    static uint8_t bytes[256 << 10];
    if (!child_socket_is_open(socket))
        return (struct span){0};
    /* With no room for control data, the kernel discards any descriptor that a cell tries to pass us. */
    ssize_t got = socket->accepts_descriptor ? receive_with_descriptor(socket, bytes, sizeof bytes)
                                             : recv(socket->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got > 0)
        return span_at(bytes, (size_t)got);
    socket->left_unread = got < 0 && errno == ECONNRESET;
    if (got == 0 || errno != EAGAIN)
        child_socket_close(socket);
    return (struct span){0};
}
