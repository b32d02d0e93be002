#include "queue/redis/socket.h"

#include "base/clock.h"
#include "base/io.h"
#include "queue/redis/tls.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    READ_SIZE = 64 * 1024,
    TLS_RECORD = 16 * 1024,
    TURN_SIZE =
        1024 * 1024, /* the most that one call reads, so that a large answer does not starve the loop */
};

struct channel {
    int fd;
    SSL *tls;
    redisReader *reader;
};

static int await(int fd, short events, int64_t patience_ms, struct error *err) {
    struct pollfd wanted = {.fd = fd, .events = events};
    int64_t deadline = now_ms() + patience_ms;
    int ready;
    do {
        int64_t left = deadline - now_ms();
        ready = poll(&wanted, 1, left < 0 ? 0 : left > INT32_MAX ? INT32_MAX : (int)left);
    } while (ready < 0 && errno == EINTR);
    return ready > 0 ? 0 : fail(err, ENOTCONN, "no answer for %.3g s", (double)patience_ms / 1000);
}

static int connect_to(int fd, const struct sockaddr *address, socklen_t size, int patience_ms,
                      struct error *err) {
    int cause = connect(fd, address, size) < 0 ? errno : 0;
    if (cause == EINPROGRESS) {
        int r = await(fd, POLLOUT, patience_ms, err);
        if (r < 0)
            return r;
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    }
    return cause ? fail(err, ENOTCONN, "%s", strerror(cause)) : 0;
}

static int connect_socket(const struct sockaddr *address, socklen_t size, int patience_ms,
                          struct error *err) {
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail(err, ENOTCONN, "%s", strerror(errno));
    int r = connect_to(fd, address, size, patience_ms, err);
    if (r < 0)
        close_fd(&fd);
    return r < 0 ? r : fd;
}

static int connect_unix(const char *path, int patience_ms, struct error *err) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return connect_socket((struct sockaddr *)&address, sizeof address, patience_ms, err);
}

static void tune(int fd) {
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},   {SOL_SOCKET, SO_KEEPALIVE, 1}, {IPPROTO_TCP, TCP_KEEPIDLE, 15},
        {IPPROTO_TCP, TCP_KEEPINTVL, 5}, {IPPROTO_TCP, TCP_KEEPCNT, 3},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof options[i].value);
}

static int connect_tcp(const struct address *address, int patience_ms, struct error *err) {
    char port[12];
    snprintf(port, sizeof port, "%d", address->port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int r = getaddrinfo(address->host, port, &hints, &found);
    if (r != 0)
        return fail(err, ENOTCONN, "%s", gai_strerror(r));
    int fd = -ENOTCONN;
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
        fd = connect_socket(each->ai_addr, each->ai_addrlen, patience_ms, err);
    freeaddrinfo(found);
    if (fd >= 0)
        tune(fd);
    return fd;
}

static int start_tls(struct channel *channel, const struct tls_files *files, const char *host,
                     int patience_ms, struct error *err) {
    short events;
    int r = tls_new(files, host, &channel->fd, &channel->tls, err);
    while (r == 0 && (r = tls_handshake(channel->tls, &events, err)) == -EAGAIN)
        if ((r = await(channel->fd, events, patience_ms, err)) < 0)
            error_set(err, "%s in the TLS handshake: does this port serve TLS?", err->text);
    return r;
}

int channel_open(const struct endpoint *endpoint, const struct address *address, int patience_ms,
                 struct channel **ret, struct error *err) {
    int fd = address ? connect_tcp(address, patience_ms, err)
                     : connect_unix(endpoint->socket_path, patience_ms, err);
    if (fd < 0)
        return fd;
    struct channel *channel = xmalloc(sizeof *channel);
    *channel = (struct channel){.fd = fd, .reader = redisReaderCreate()};
    if (!channel->reader)
        abort();
    int r = address && endpoint->tls
                ? start_tls(channel, &endpoint->tls_files, address->host, patience_ms, err)
                : 0;
    if (r < 0) {
        channel_close(&channel);
        return r;
    }
    *ret = channel;
    return 0;
}

void channel_close(struct channel **channel) {
    if (!*channel)
        return;
    tls_free((*channel)->tls);
    redisReaderFree((*channel)->reader);
    close_fd(&(*channel)->fd);
    free_pointer(channel);
}

int channel_fd(const struct channel *channel) {
    return channel->fd;
}

static ssize_t socket_result(ssize_t moved, struct error *err) {
    if (moved > 0)
        return moved;
    if (moved == 0)
        return fail(err, ENOTCONN, "the server closed the connection");
    return errno == EAGAIN ? -EAGAIN : fail(err, ENOTCONN, "%s", strerror(errno));
}

ssize_t channel_write(struct channel *channel, struct span bytes, struct error *err) {
    size_t done = 0;
    while (done < bytes.len) {
        struct span rest = span_at(bytes.data + done, bytes.len - done);
        ssize_t sent = channel->tls
                           ? tls_write(channel->tls, rest, err)
                           : socket_result(send(channel->fd, rest.data, rest.len, MSG_NOSIGNAL), err);
        if (sent == -EAGAIN)
            break;
        if (sent < 0)
            return sent;
        done += (size_t)sent;
    }
    return (ssize_t)done;
}

ssize_t channel_read(struct channel *channel, struct error *err) {
    char block[READ_SIZE];
    ssize_t total = 0, got;
    do {
        got = channel->tls ? tls_read(channel->tls, block, sizeof block, err)
                           : socket_result(recv(channel->fd, block, sizeof block, 0), err);
        /* What came before the end is worth parsing. The next call meets the end again. */
        if (got < 0)
            return got == -EAGAIN || total > 0 ? total : got;
        if (redisReaderFeed(channel->reader, block, (size_t)got) != REDIS_OK)
            return fail(err, ENOTCONN, "%s", channel->reader->errstr);
        total += got;
        /* hiredis moves all unparsed bytes down after each answer, so only one large answer may pile up. */
    } while (got >= TLS_RECORD && total < TURN_SIZE && channel->reader->ridx >= 0);
    return total;
}

int channel_next_answer(struct channel *channel, redisReply **ret, struct error *err) {
    void *answer = NULL;
    /* Asked with nothing to parse, hiredis would still mark an answer as begun. */
    if (channel->reader->pos < channel->reader->len &&
        redisReaderGetReply(channel->reader, &answer) != REDIS_OK)
        return fail(err, ENOTCONN, "the server does not speak Redis's protocol: %s", channel->reader->errstr);
    *ret = answer;
    return 0;
}

static int send_all(struct channel *channel, struct span bytes, int patience_ms, struct error *err) {
    for (;;) {
        ssize_t sent = channel_write(channel, bytes, err);
        if (sent < 0) {
            /* A server that wants a client certificate says so and hangs up, perhaps before our first write.
             */
            if (channel->tls)
                channel_read(channel, err);
            return (int)sent;
        }
        bytes = span_at(bytes.data + sent, bytes.len - (size_t)sent);
        int r = bytes.len > 0 ? await(channel->fd, POLLOUT, patience_ms, err) : 0;
        if (r < 0 || bytes.len == 0)
            return r;
    }
}

int channel_call(struct channel *channel, struct request *request, int patience_ms, redisReply **ret,
                 struct error *err) {
    redisReply *answer = NULL;
    int r = send_all(channel, request_bytes(request), patience_ms, err);
    while (r == 0 && (r = channel_next_answer(channel, &answer, err)) == 0 && !answer) {
        r = await(channel->fd, POLLIN, (int64_t)patience_ms + request->block_ms, err);
        if (r == 0 && channel_read(channel, err) < 0)
            r = -ENOTCONN;
    }
    if (r == 0)
        *ret = answer;
    return r;
}
