#include "base/loop.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct loop {
    int epoll;
    struct epoll_event batch[64];
    int batch_len;
    struct timer timers; /* head of a ring, soonest first; a worker has a few per slot */
};

/* epoll fails only when the kernel is out of memory or we misuse it. Going on would lose events. */
static int must(int result, const char *call) {
    if (result < 0) {
        log_event(LOG_ERROR, "loop.failed", "%s: %s", call, strerror(errno));
        abort();
    }
    return result;
}

struct loop *loop_new(void) {
    struct loop *loop = xcalloc(1, sizeof *loop);
    loop->epoll = must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    loop->timers.prev = loop->timers.next = &loop->timers;
    return loop;
}

void loop_free(struct loop *loop) {
    if (loop)
        close(loop->epoll);
    free(loop);
}

static int wait_ms(const struct loop *loop) {
    if (loop->timers.next == &loop->timers)
        return -1;
    int64_t ms = (loop->timers.next->due_ns - now_ns() + NS_PER_MS - 1) / NS_PER_MS;
    return ms < 0 ? 0 : ms > INT_MAX ? INT_MAX : (int)ms;
}

void loop_turn(struct loop *loop) {
    int count = epoll_wait(loop->epoll, loop->batch, COUNT_OF(loop->batch), wait_ms(loop));
    loop->batch_len = count < 0 && errno == EINTR ? 0 : must(count, "epoll_wait");
    for (int i = 0; i < loop->batch_len; i++) {
        struct watch *watch = loop->batch[i].data.ptr;
        if (watch)
            watch->ready(watch->context, loop->batch[i].events);
    }
    loop->batch_len = 0;

    int64_t now = now_ns();
    for (struct timer *timer; (timer = loop->timers.next) != &loop->timers && timer->due_ns <= now;) {
        timer_stop(timer);
        timer->fire(timer->context);
    }
}

static void control(struct watch *watch, int operation) {
    struct epoll_event event = {.events = watch->events, .data.ptr = watch};
    must(epoll_ctl(watch->loop->epoll, operation, watch->fd, &event), "epoll_ctl");
}

void watch_start(struct watch *watch, struct loop *loop, int fd, uint32_t events,
                 void (*ready)(void *context, uint32_t events), void *context) {
    *watch = (struct watch){loop, fd, events, ready, context};
    control(watch, EPOLL_CTL_ADD);
}

void watch_change(struct watch *watch, uint32_t events) {
    if (!watch->loop || watch->events == events)
        return;
    watch->events = events;
    control(watch, EPOLL_CTL_MOD);
}

void watch_stop(struct watch *watch) {
    struct loop *loop = watch->loop;
    if (!loop)
        return;
    control(watch, EPOLL_CTL_DEL);
    /* This turn may still hold an event for it, and the owner is about to free it. */
    for (int i = 0; i < loop->batch_len; i++)
        if (loop->batch[i].data.ptr == watch)
            loop->batch[i].data.ptr = NULL;
    watch->loop = NULL;
}

void timer_start(struct timer *timer, struct loop *loop, int64_t delay_ms, void (*fire)(void *context),
                 void *context) {
    timer_stop(timer);
    int64_t due = now_ns() + delay_ms * NS_PER_MS;
    struct timer *before = loop->timers.prev;
    while (before != &loop->timers && before->due_ns > due)
        before = before->prev;
    *timer = (struct timer){loop, due, fire, context, before, before->next};
    timer->prev->next = timer->next->prev = timer;
}

void timer_stop(struct timer *timer) {
    if (!timer->loop)
        return;
    timer->prev->next = timer->next;
    timer->next->prev = timer->prev;
    timer->loop = NULL;
}
