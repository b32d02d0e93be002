#include "queue/redis/conn.h"

#include "base/clock.h"
#include "queue/redis/dial.h"

#include <poll.h>
#include <stdlib.h>

enum {
    SILENCE_MS = 10000,
    SLOT_MOVE_MS = 10000,
    SLOT_MOVE_PAUSE_MS = 50,
};

struct conn {
    const struct endpoint *endpoint;
    char *queue;
    struct dialled dialled;
    uint64_t epoch;
};

struct conn *conn_new(const struct endpoint *endpoint, const char *queue) {
    struct conn *conn = xmalloc(sizeof *conn);
    *conn = (struct conn){.endpoint = endpoint, .queue = xstrdup(queue)};
    return conn;
}

void conn_free(struct conn *conn) {
    if (!conn)
        return;
    redis_socket_close(&conn->dialled.socket);
    free(conn->queue);
    free(conn);
}

const char *conn_queue(const struct conn *conn) {
    return conn->queue;
}

uint64_t conn_epoch(const struct conn *conn) {
    return conn->epoch;
}

static int exchange(struct conn *conn, struct request *request, redisReply **ret, struct error *err) {
    struct redis_socket **socket = &conn->dialled.socket;
    /* Redis may have restarted, or dropped an idle client, since the last call. Noticing that before the
     * request is sent avoids a failure that leaves it unknown whether the command ran. */
    if (*socket && redis_socket_read(*socket, err) != 0)
        redis_socket_close(socket);
    if (!*socket) {
        if (dial(conn->endpoint, conn->queue, &conn->dialled, err) < 0)
            return -ENOTCONN;
        conn->epoch++;
    }
    int r = redis_socket_call(*socket, request, SILENCE_MS, ret, err);
    if (r < 0)
        return fail(err, ENOTCONN, "lost Redis at %s: %s", endpoint_describe(conn->endpoint), err->text);
    return 0;
}

/* Sends the request again where Redis did not run it, and another try is sure to do better. */
static int deliver(struct conn *conn, struct request *request, redisReply **answer, struct error *err) {
    int r = exchange(conn, request, answer, err);
    if (r == 0 && (answer_has_code(*answer, "MOVED") || answer_has_code(*answer, "READONLY"))) {
        answer_free(answer);
        redis_socket_close(&conn->dialled.socket); /* The primary is elsewhere now. */
        r = exchange(conn, request, answer, err);
    }
    if (r == 0 && request_needs_script(request, *answer)) {
        answer_free(answer);
        r = exchange(conn, request, answer, err);
    }
    return r;
}

int conn_call(struct conn *conn, struct request *request, redisReply **ret, struct error *err) {
    CLEANUP(answer_free) redisReply *answer = NULL;
    int r = deliver(conn, request, &answer, err);
    /* Repeating is safe, since the queue's scripts meet a moving slot before their first write. */
    int64_t give_up_ms = now_ms() + SLOT_MOVE_MS;
    while (r == 0 && answer_is_slot_moving(answer) && now_ms() < give_up_ms) {
        answer_free(&answer);
        poll(NULL, 0, SLOT_MOVE_PAUSE_MS);
        r = deliver(conn, request, &answer, err);
    }
    request_free(request);
    if (r == 0)
        r = answer_check(answer, err);
    if (r == -ENOTCONN)
        redis_socket_close(&conn->dialled.socket);
    if (r == 0 && ret) {
        *ret = answer;
        answer = NULL;
    }
    return r;
}
