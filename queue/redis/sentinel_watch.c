#include "queue/redis/sentinel_watch.h"

#include "queue/redis/dial.h"

#include <stdlib.h>

enum {
    RETRY_MS = 1000,
    REFRESH_MS = 15000, /* Asking again finds a failover that a cut-off Sentinel never announced. */
};

struct sentinel_watch {
    struct loop *loop;
    const struct endpoint *endpoint;
    void (*named)(void *context, const struct address *primary);
    void *context;
    struct dialling *dialling;
    struct redis_socket *socket;
    struct watch readable;
    struct timer timer;
};

static void on_dialled(void *context, struct dialled dialled, const char *why);

static void hang_up(struct sentinel_watch *watch) {
    timer_stop(&watch->timer);
    watch_stop(&watch->readable);
    redis_socket_close(&watch->socket);
    dial_cancel(&watch->dialling);
}

static void ask_again(void *context) {
    struct sentinel_watch *watch = context;
    hang_up(watch);
    watch->dialling = dial_start(watch->loop, watch->endpoint, NULL, on_dialled, watch);
}

/* The Sentinel has announced a failover, perhaps of another service, or has closed the connection. In each
 * case it is enough to ask again where the primary is, so the announcement is not read. */
static void on_readable(void *context, uint32_t events) {
    ask_again(context);
}

static void on_dialled(void *context, struct dialled dialled, const char *why) {
    struct sentinel_watch *watch = context;
    watch->dialling = NULL;
    watch->socket = dialled.socket;
    timer_start(&watch->timer, watch->loop, dialled.socket ? REFRESH_MS : RETRY_MS, ask_again, watch);
    if (!dialled.socket)
        return;
    watch_start(&watch->readable, watch->loop, redis_socket_fd(dialled.socket), EPOLLIN, on_readable, watch);
    watch->named(watch->context, &dialled.primary);
}

struct sentinel_watch *sentinel_watch_new(struct loop *loop, const struct endpoint *endpoint,
                                          void (*named)(void *context, const struct address *primary),
                                          void *context) {
    struct sentinel_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct sentinel_watch){.loop = loop, .endpoint = endpoint, .named = named, .context = context};
    ask_again(watch);
    return watch;
}

void sentinel_watch_free(struct sentinel_watch *watch) {
    if (!watch)
        return;
    hang_up(watch);
    free(watch);
}
