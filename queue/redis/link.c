#include "queue/redis/link.h"

#include "base/clock.h"
#include "base/io.h"
#include "queue/redis/dial.h"
#include "queue/redis/sentinel_watch.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_DELAY_MS = 4,
    LAST_DELAY_MS = 1000,
    DEFAULT_SILENCE_MS = 10000
};

struct call {
    struct request request;
    struct buf copies; /* What is sent where `request` is empty. */
    struct span unsent;
    link_callback *done;
    void *context;
    struct call *next;
};

struct link {
    struct loop *loop;
    struct link_options options;
    char *queue;

    struct dialled dialled; /* has a socket while the link is up */
    struct watch watch;
    struct sentinel_watch *sentinel_watch;
    int64_t up_since_ms;

    struct dialling *dialling;
    struct timer redial;
    int delay_ms;

    struct call *first, *last; /* awaiting answers, oldest first */
    struct call *writing;      /* the first of them that is not yet wholly sent */
    struct timer silence;

    /* Failures are reported from a timer, so that no callback runs inside link_send or link_reset. */
    struct timer report;
    bool went_down;
    struct error why;
};

static void start_dial(void *context);

bool link_is_up(const struct link *link) {
    return link->dialled.socket;
}

static void report_change(struct link *link, const char *why) {
    if (link->options.changed)
        link->options.changed(link->options.context, why);
}

static void complete(struct call *call, int result, const redisReply *answer, const char *why) {
    if (call->done)
        call->done(call->context, result, answer, why);
    request_free(&call->request);
    buf_free(&call->copies);
    free(call);
}

static void fail_calls(struct link *link, int result, const char *why) {
    struct call *call = link->first;
    link->first = link->last = link->writing = NULL;
    while (call) {
        struct call *next = call->next;
        complete(call, result, NULL, why);
        call = next;
    }
}

/* The jitter keeps a fleet of workers from connecting to a restarted Redis all at once. */
static void dial_later(struct link *link) {
    uint16_t chance;
    random_bytes(&chance, sizeof chance);
    int half = link->delay_ms / 2;
    timer_start(&link->redial, link->loop, half + chance % (half + 1), start_dial, link);
    link->delay_ms = link->delay_ms * 3 / 2 < LAST_DELAY_MS ? link->delay_ms * 3 / 2 : LAST_DELAY_MS;
}

static void report_failures(void *context) {
    struct link *link = context;
    fail_calls(link, -ENOTCONN, link->why.text);
    if (!link->went_down)
        return;
    link->went_down = false;
    dial_later(link);
    report_change(link, link->why.text);
}

static void hang_up(struct link *link) {
    watch_stop(&link->watch);
    timer_stop(&link->silence);
    redis_socket_close(&link->dialled.socket);
    sentinel_watch_free(link->sentinel_watch);
    link->sentinel_watch = NULL;
}

void link_reset(struct link *link, const char *why) {
    if (!link_is_up(link))
        return;
    hang_up(link);
    /* A server that accepts connections and then fails each of them gets the growing delay too. */
    if (now_ms() - link->up_since_ms > LAST_DELAY_MS)
        link->delay_ms = FIRST_DELAY_MS;
    error_set(&link->why, "lost Redis at %s: %s", endpoint_describe(link->options.endpoint), why);
    link->went_down = true;
    timer_start(&link->report, link->loop, 0, report_failures, link);
}

static void on_silence(void *context);

/* Restarts the timer that detects a dead connection. Only the oldest call's progress may do that, since the
 * kernel accepts the bytes of new calls even when the connection is dead. */
static void restart_silence_timer(struct link *link) {
    if (link->first && link_is_up(link))
        timer_start(&link->silence, link->loop,
                    (int64_t)link->options.silence_ms + link->first->request.block_ms, on_silence, link);
    else
        timer_stop(&link->silence);
}

/* Returns whether any byte of the oldest call was written. */
static bool write_calls(struct link *link) {
    bool moved = false;
    while (link->writing && link_is_up(link)) {
        struct error err;
        struct span *unsent = &link->writing->unsent;
        ssize_t sent = redis_socket_write(link->dialled.socket, *unsent, &err);
        if (sent < 0) {
            link_reset(link, err.text);
            return false;
        }
        moved |= sent > 0 && link->writing == link->first;
        *unsent = span_at(unsent->data + sent, unsent->len - (size_t)sent);
        if (unsent->len > 0)
            break;
        link->writing = link->writing->next;
    }
    if (link_is_up(link))
        watch_change(&link->watch, link->writing ? EPOLLIN | EPOLLOUT : EPOLLIN);
    return moved;
}

static void enqueue(struct link *link, struct call *call) {
    call->unsent = call->request.count > 0 ? request_bytes(&call->request) : buf_span(&call->copies);
    call->next = NULL;
    *(link->last ? &link->last->next : &link->first) = call;
    link->last = call;
    if (!link_is_up(link)) {
        timer_start(&link->report, link->loop, 0, report_failures, link);
        return;
    }
    if (!link->writing) {
        link->writing = call;
        write_calls(link);
    }
    if (link->first == call)
        restart_silence_timer(link);
}

void link_send(struct link *link, struct request *request, link_callback *done, void *context) {
    struct call *call = xmalloc(sizeof *call);
    *call = (struct call){.request = *request, .done = done, .context = context};
    *request = (struct request){0};
    enqueue(link, call);
}

void link_send_copies(struct link *link, struct request *request, size_t count, link_callback *done,
                      void *context) {
    /* The last call carries the bytes of all, since no call may be answered before it is wholly sent. */
    struct buf copies = {0};
    for (size_t i = 0; i < count; i++)
        buf_add_span(&copies, request_bytes(request));
    request_free(request);
    for (size_t i = 1; i <= count; i++) {
        struct call *call = xmalloc(sizeof *call);
        *call =
            (struct call){.copies = i == count ? copies : (struct buf){0}, .done = done, .context = context};
        enqueue(link, call);
    }
}

static void take_answer(struct link *link, const redisReply *answer) {
    struct error err;
    int result = answer_check(answer, &err);
    struct call *call = link->first;
    if (result == -ENOTCONN || !call || call == link->writing) {
        link_reset(link, result < 0 ? err.text : "it answered a request that was never sent");
        return;
    }
    link->first = call->next;
    if (!link->first)
        link->last = NULL;
    if (request_needs_script(&call->request, answer))
        enqueue(link, call);
    else
        complete(call, result, result == 0 ? answer : NULL, result == 0 ? NULL : err.text);
}

/* Returns whether any byte came. */
static bool read_answers(struct link *link) {
    struct error err;
    ssize_t got = redis_socket_read(link->dialled.socket, &err);
    int r = got < 0 ? -ENOTCONN : 0;
    while (r == 0 && link_is_up(link)) {
        CLEANUP(answer_free) redisReply *answer = NULL;
        r = redis_socket_next_answer(link->dialled.socket, &answer, &err);
        if (!answer)
            break;
        take_answer(link, answer);
    }
    if (r < 0)
        link_reset(link, err.text);
    return got > 0;
}

static bool move_bytes(struct link *link, uint32_t events) {
    bool moved = (events & ~EPOLLOUT) && read_answers(link);
    if (events & EPOLLOUT)
        moved |= write_calls(link);
    if (moved)
        restart_silence_timer(link);
    return moved;
}

static void on_ready(void *context, uint32_t events) {
    move_bytes(context, events);
}

static void on_silence(void *context) {
    /* This process may itself have been stopped, so look in the socket before blaming Redis. */
    if (!move_bytes(context, EPOLLIN | EPOLLOUT))
        link_reset(context, "it fell silent");
}

static void on_primary_named(void *context, const struct address *primary) {
    struct link *link = context;
    if (!address_equal(primary, &link->dialled.primary))
        link_reset(link, "Sentinel has named another primary");
}

static void on_dialled(void *context, struct dialled dialled, const char *why) {
    struct link *link = context;
    link->dialling = NULL;
    /* Every script would fail. Staying down until the move ends reports one outage instead of many. */
    if (dialled.slot_moving) {
        redis_socket_close(&dialled.socket);
        why = "the queue's Cluster slot is being moved";
    }
    if (!dialled.socket) {
        dial_later(link);
        if (strcmp(why, link->why.text) != 0) {
            error_set(&link->why, "%s", why);
            report_change(link, why);
        }
        return;
    }

    /* Calls made while the link was down fail first. Any that their callbacks make use the new connection. */
    fail_calls(link, -ENOTCONN, link->why.text);
    timer_stop(&link->report);
    link->dialled = dialled;
    link->up_since_ms = now_ms();
    link->writing = link->first;
    watch_start(&link->watch, link->loop, redis_socket_fd(dialled.socket),
                link->first ? EPOLLIN | EPOLLOUT : EPOLLIN, on_ready, link);
    restart_silence_timer(link);
    if (link->options.endpoint->service)
        link->sentinel_watch = sentinel_watch_new(link->loop, link->options.endpoint, on_primary_named, link);
    report_change(link, NULL);
}

static void start_dial(void *context) {
    struct link *link = context;
    link->dialling = dial_start(link->loop, link->options.endpoint, link->queue, on_dialled, link);
}

struct link *link_new(struct loop *loop, const struct link_options *options) {
    struct link *link = xmalloc(sizeof *link);
    *link = (struct link){.loop = loop, .options = *options, .queue = xstrdup(options->queue)};
    link->delay_ms = FIRST_DELAY_MS;
    if (options->silence_ms <= 0)
        link->options.silence_ms = DEFAULT_SILENCE_MS;
    error_set(&link->why, "not yet connected to Redis at %s", endpoint_describe(options->endpoint));
    start_dial(link);
    return link;
}

void link_free(struct link *link) {
    if (!link)
        return;
    hang_up(link);
    dial_cancel(&link->dialling);
    while (link->first)
        fail_calls(link, -ECANCELED, "the connection to Redis was closed");
    timer_stop(&link->redial);
    timer_stop(&link->report);
    free(link->queue);
    free(link);
}
