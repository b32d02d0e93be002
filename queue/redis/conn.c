#include "queue/redis/conn.h"

#include "queue/redis/dial.h"

#include <stdlib.h>

enum {
    SILENCE_MS = 10000
};

struct conn {
    const struct endpoint *endpoint;
    char *queue;
    struct dialled dialled;
};

struct conn *conn_new(const struct endpoint *endpoint, const char *queue) {
    struct conn *conn = xmalloc(sizeof *conn);
    *conn = (struct conn){.endpoint = endpoint, .queue = xstrdup(queue)};
    return conn;
}

void conn_free(struct conn *conn) {
    if (!conn)
        return;
    channel_close(&conn->dialled.channel);
    free(conn->queue);
    free(conn);
}

const char *conn_queue(const struct conn *conn) {
    return conn->queue;
}

static int exchange(struct conn *conn, struct request *request, redisReply **ret, struct error *err) {
    struct channel **channel = &conn->dialled.channel;
    /* Redis may have restarted, or dropped an idle client, since the last call. Found now, that costs
     * nothing. */
    if (*channel && channel_read(*channel, err) != 0)
        channel_close(channel);
    int r = *channel ? 0 : dial(conn->endpoint, conn->queue, &conn->dialled, err);
    if (r < 0)
        return r;
    r = channel_call(*channel, request, SILENCE_MS, ret, err);
    if (r < 0)
        return fail(err, ENOTCONN, "lost Redis at %s: %s", endpoint_describe(conn->endpoint), err->text);
    return 0;
}

int conn_call(struct conn *conn, struct request *request, redisReply **ret, struct error *err) {
    CLEANUP(answer_free) redisReply *answer = NULL;
    int r = exchange(conn, request, &answer, err);
    if (r == 0 && (answer_is_error(answer, "MOVED ") || answer_is_error(answer, "READONLY"))) {
        /* The command did not run, and the primary is elsewhere now. */
        answer_free(&answer);
        channel_close(&conn->dialled.channel);
        r = exchange(conn, request, &answer, err);
    }
    if (r == 0 && request_needs_script(request, answer)) {
        answer_free(&answer);
        r = exchange(conn, request, &answer, err);
    }
    request_free(request);
    if (r == 0)
        r = answer_check(answer, err);
    if (r == -ENOTCONN)
        channel_close(&conn->dialled.channel);
    if (r == 0 && ret) {
        *ret = answer;
        answer = NULL;
    }
    return r;
}
