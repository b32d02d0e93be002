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
    /* The most that one call reads, so that a large answer does not keep the event loop waiting. */
    MOST_READ_AT_ONCE = 1024 * 1024,
};

struct redis_socket {
    int fd;
    SSL *tls;
    redisReader *reader;
};

static int await(int fd, short events, int64_t timeout_ms, struct error *err) {
    struct pollfd wanted = {.fd = fd, .events = events};
    int64_t deadline = now_ms() + timeout_ms;
    int ready;
    do {
        int64_t left = deadline - now_ms();
        ready = poll(&wanted, 1, left < 0 ? 0 : left > INT32_MAX ? INT32_MAX : (int)left);
    } while (ready < 0 && errno == EINTR);
    return ready > 0 ? 0 : fail(err, ETIMEDOUT, "no answer for %.3g s", (double)timeout_ms / 1000);
}

static int connect_to(int fd, const struct sockaddr *address, socklen_t size, int timeout_ms,
                      struct error *err) {
    int cause = connect(fd, address, size) < 0 ? errno : 0;
    if (cause == EINPROGRESS) {
        int r = await(fd, POLLOUT, timeout_ms, err);
        if (r < 0)
            return r;
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    }
    return cause ? fail(err, ENOTCONN, "%s", strerror(cause)) : 0;
}

static int connect_socket(const struct sockaddr *address, socklen_t size, int timeout_ms, struct error *err) {
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail(err, ENOTCONN, "%s", strerror(errno));
    int r = connect_to(fd, address, size, timeout_ms, err);
    if (r < 0)
        close_fd(&fd);
    return r < 0 ? r : fd;
}

static int connect_unix(const char *path, int timeout_ms, struct error *err) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return connect_socket((struct sockaddr *)&address, sizeof address, timeout_ms, err);
}

static void set_tcp_options(int fd) {
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},   {SOL_SOCKET, SO_KEEPALIVE, 1}, {IPPROTO_TCP, TCP_KEEPIDLE, 15},
        {IPPROTO_TCP, TCP_KEEPINTVL, 5}, {IPPROTO_TCP, TCP_KEEPCNT, 3},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof options[i].value);
}

static int connect_tcp(const struct address *address, int timeout_ms, struct error *err) {
    char port[12];
    snprintf(port, sizeof port, "%d", address->port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int r = getaddrinfo(address->host, port, &hints, &found);
    if (r != 0)
        return fail(err, ENOTCONN, "%s", gai_strerror(r));
    int fd = -ENOTCONN;
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
        fd = connect_socket(each->ai_addr, each->ai_addrlen, timeout_ms, err);
    freeaddrinfo(found);
    if (fd >= 0)
        set_tcp_options(fd);
    return fd;
}

static int start_tls(struct redis_socket *sock, const struct tls_files *files, const char *host,
                     int timeout_ms, struct error *err) {
    short events;
    int r = tls_new(files, host, &sock->fd, &sock->tls, err);
    while (r == 0 && (r = tls_handshake(sock->tls, &events, err)) == -EAGAIN)
        if ((r = await(sock->fd, events, timeout_ms, err)) < 0)
            error_set(err, "%s in the TLS handshake: does this port serve TLS?", err->text);
    return r;
}

int redis_socket_open(const struct endpoint *endpoint, const struct address *address, int timeout_ms,
                      struct redis_socket **ret, struct error *err) {
    int fd = address ? connect_tcp(address, timeout_ms, err)
                     : connect_unix(endpoint->socket_path, timeout_ms, err);
    if (fd < 0)
        return fd;
    struct redis_socket *sock = xmalloc(sizeof *sock);
    *sock = (struct redis_socket){.fd = fd, .reader = redisReaderCreate()};
    if (!sock->reader)
        abort();
    int r =
        address && endpoint->tls ? start_tls(sock, &endpoint->tls_files, address->host, timeout_ms, err) : 0;
    if (r < 0) {
        redis_socket_close(&sock);
        return r;
    }
    *ret = sock;
    return 0;
}

void redis_socket_close(struct redis_socket **sock) {
    if (!*sock)
        return;
    tls_free((*sock)->tls);
    redisReaderFree((*sock)->reader);
    close_fd(&(*sock)->fd);
    free_pointer(sock);
}

int redis_socket_fd(const struct redis_socket *sock) {
    return sock->fd;
}

static ssize_t socket_result(ssize_t moved, struct error *err) {
    if (moved > 0)
        return moved;
    if (moved == 0)
        return fail(err, ENOTCONN, "the server closed the connection");
    return errno == EAGAIN ? -EAGAIN : fail(err, ENOTCONN, "%s", strerror(errno));
}

ssize_t redis_socket_write(struct redis_socket *sock, struct span bytes, struct error *err) {
    size_t done = 0;
    while (done < bytes.len) {
        struct span rest = span_at(bytes.data + done, bytes.len - done);
        ssize_t sent = sock->tls ? tls_write(sock->tls, rest, err)
                                 : socket_result(send(sock->fd, rest.data, rest.len, MSG_NOSIGNAL), err);
        if (sent == -EAGAIN)
            break;
        if (sent < 0)
            return sent;
        done += (size_t)sent;
    }
    return (ssize_t)done;
}

ssize_t redis_socket_read(struct redis_socket *sock, struct error *err) {
    char block[READ_SIZE];
    ssize_t total = 0, got;
    do {
        got = sock->tls ? tls_read(sock->tls, block, sizeof block, err)
                        : socket_result(recv(sock->fd, block, sizeof block, 0), err);
        /* Answers that came before the connection broke are still parsed. The next call reports the break. */
        if (got < 0)
            return got == -EAGAIN || total > 0 ? total : got;
        if (redisReaderFeed(sock->reader, block, (size_t)got) != REDIS_OK)
            return fail(err, ENOTCONN, "%s", sock->reader->errstr);
        total += got;
        /* hiredis shifts all its unparsed bytes after each answer, which is slow if many answers pile up. So
         * reading goes on only while it is in the middle of one answer (`ridx`). */
    } while (got >= TLS_RECORD && total < MOST_READ_AT_ONCE && sock->reader->ridx >= 0);
    return total;
}

int redis_socket_next_answer(struct redis_socket *sock, redisReply **ret, struct error *err) {
    void *answer = NULL;
    /* Asked with nothing to parse, hiredis would still mark an answer as begun. */
    if (sock->reader->pos < sock->reader->len && redisReaderGetReply(sock->reader, &answer) != REDIS_OK)
        return fail(err, ENOTCONN, "the server does not speak Redis's protocol: %s", sock->reader->errstr);
    *ret = answer;
    return 0;
}

static int send_all(struct redis_socket *sock, struct span bytes, int timeout_ms, struct error *err) {
    for (;;) {
        ssize_t sent = redis_socket_write(sock, bytes, err);
        if (sent < 0) {
            /* A server that wants a client certificate says so and hangs up, perhaps before our first write.
             */
            if (sock->tls)
                redis_socket_read(sock, err);
            return (int)sent;
        }
        bytes = span_at(bytes.data + sent, bytes.len - (size_t)sent);
        int r = bytes.len > 0 ? await(sock->fd, POLLOUT, timeout_ms, err) : 0;
        if (r < 0 || bytes.len == 0)
            return r;
    }
}

int redis_socket_call(struct redis_socket *sock, struct request *request, int timeout_ms, redisReply **ret,
                      struct error *err) {
    redisReply *answer = NULL;
    int r = send_all(sock, request_bytes(request), timeout_ms, err);
    while (r == 0 && (r = redis_socket_next_answer(sock, &answer, err)) == 0 && !answer) {
        r = await(sock->fd, POLLIN, (int64_t)timeout_ms + request->block_ms, err);
        if (r == 0 && redis_socket_read(sock, err) < 0)
            r = -ENOTCONN;
    }
    if (r == 0)
        *ret = answer;
    return r;
}
