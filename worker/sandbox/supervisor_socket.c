#include "worker/sandbox/supervisor_socket.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static _Atomic pthread_t writer;

static void take_descriptors(struct msghdr *received, struct message *message) {
    struct cmsghdr *control = CMSG_FIRSTHDR(received);
    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
        return;
    message->fd_count = (control->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(message->fds, CMSG_DATA(control), message->fd_count * sizeof(int));
}

static void receive_exactly(void *into, size_t len, struct message *message) {
    union {
        struct cmsghdr aligned;
        char room[CMSG_SPACE(CELL_MAX_FDS * sizeof(int))];
    } control;
    for (size_t done = 0; done < len;) {
        struct iovec rest = piece_of((char *)into + done, len - done);
        struct msghdr received = {
            .msg_iov = &rest, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
        ssize_t got = recvmsg(CELL_SOCKET_FD, &received, 0);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            _exit(0);
        take_descriptors(&received, message);
        done += (size_t)got;
    }
}

void supervisor_socket_receive(struct message *message) {
    struct cell_header header;
    message->fd_count = 0;
    message->payload.len = 0;
    receive_exactly(&header, sizeof header, message);
    receive_exactly(buf_reserve(&message->payload, (size_t)header.len + 1), header.len, message);
    message->kind = header.kind;
    message->payload.len = header.len;
}

void supervisor_socket_await(enum cell_message kind) {
    struct cell_header header;
    struct message unused;
    receive_exactly(&header, sizeof header, &unused);
    if (header.kind != kind || header.len != 0)
        supervisor_socket_give_up("a cell was sent a message out of turn");
}

bool supervisor_socket_has_message(void) {
    return poll(&(struct pollfd){.fd = CELL_SOCKET_FD, .events = POLLIN}, 1, 0) > 0;
}

void supervisor_socket_send_descriptor(enum cell_message kind, struct span payload, int fd) {
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof fd)];
    } control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(control.room + CMSG_LEN(0), &fd, sizeof fd);
    struct cell_header header = {kind, (uint32_t)payload.len};
    struct iovec pieces[] = {piece_of(&header, sizeof header), piece_of(payload.data, payload.len)};
    struct msghdr message = {.msg_iov = pieces,
                             .msg_iovlen = COUNT_OF(pieces),
                             .msg_control = &control,
                             .msg_controllen = fd >= 0 ? sizeof control : 0};
    if (sendmsg(CELL_SOCKET_FD, &message, 0) != (ssize_t)(sizeof header + payload.len))
        _exit(1);
}

bool supervisor_socket_lock(void) {
    for (pthread_t owner = 0; !atomic_compare_exchange_strong(&writer, &owner, pthread_self()); owner = 0) {
        if (pthread_equal(owner, pthread_self()))
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    }
    return true;
}

void supervisor_socket_unlock(void) {
    atomic_store(&writer, 0);
}

void supervisor_socket_write(struct iovec *pieces, size_t count) {
    while (count) {
        ssize_t written = writev(CELL_SOCKET_FD, pieces, count < IOV_MAX ? (int)count : IOV_MAX);
        if (written < 0 && errno != EINTR)
            _exit(1);
        size_t done = written > 0 ? (size_t)written : 0;
        for (; count && done >= pieces->iov_len; pieces++, count--)
            done -= pieces->iov_len;
        if (count)
            *pieces = piece_of((char *)pieces->iov_base + done, pieces->iov_len - done);
    }
}

void supervisor_socket_send(enum cell_message kind, struct span payload) {
    if (!supervisor_socket_lock())
        return;
    struct cell_header header = {kind, (uint32_t)payload.len};
    supervisor_socket_write(
        (struct iovec[]){piece_of(&header, sizeof header), piece_of(payload.data, payload.len)}, 2);
    supervisor_socket_unlock();
}

void supervisor_socket_give_up(const char *reason) {
    supervisor_socket_send(CELL_BROKEN, span_of(reason));
    _exit(1);
}
