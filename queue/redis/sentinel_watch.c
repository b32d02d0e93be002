#include "queue/redis/sentinel_watch.h"

#include "queue/redis/dial.h"

#include <stdlib.h>

enum {
    RETRY_MS = 1000,
    REFRESH_MS = 15000, /* a Sentinel that is cut off from us, or from the others, announces nothing */
};

struct lookout {
    struct loop *loop;
    const struct endpoint *endpoint;
    void (*named)(void *context, const struct address *primary);
    void *context;
    struct dialling *dialling;
    struct channel *channel;
    struct watch watch;
    struct timer timer;
};

static void on_dialled(void *context, struct dialled dialled, const char *why);

static void hang_up(struct lookout *lookout) {
    timer_stop(&lookout->timer);
    watch_stop(&lookout->watch);
    channel_close(&lookout->channel);
    dial_cancel(&lookout->dialling);
}

static void ask_again(void *context) {
    struct lookout *lookout = context;
    hang_up(lookout);
    lookout->dialling = dial_start(lookout->loop, lookout->endpoint, NULL, on_dialled, lookout);
}

/* A failover of any service, or the Sentinel's end: either way, asking again settles it. */
static void on_news(void *context, uint32_t events) {
    ask_again(context);
}

static void on_dialled(void *context, struct dialled dialled, const char *why) {
    struct lookout *lookout = context;
    lookout->dialling = NULL;
    lookout->channel = dialled.channel;
    timer_start(&lookout->timer, lookout->loop, dialled.channel ? REFRESH_MS : RETRY_MS, ask_again, lookout);
    if (!dialled.channel)
        return;
    watch_start(&lookout->watch, lookout->loop, channel_fd(dialled.channel), EPOLLIN, on_news, lookout);
    lookout->named(lookout->context, &dialled.primary);
}

struct lookout *lookout_new(struct loop *loop, const struct endpoint *endpoint,
                            void (*named)(void *context, const struct address *primary), void *context) {
    struct lookout *lookout = xmalloc(sizeof *lookout);
    *lookout = (struct lookout){.loop = loop, .endpoint = endpoint, .named = named, .context = context};
    ask_again(lookout);
    return lookout;
}

void lookout_free(struct lookout *lookout) {
    if (!lookout)
        return;
    hang_up(lookout);
    free(lookout);
}
