/* The event loop: descriptors and timers over epoll, on one thread.
 *
 * The caller owns each watch and timer, usually as a member of its own struct, and starts it as {0}. A
 * callback may stop or free any of them, its own too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

struct loop;

struct watch {
    struct loop *loop; /* NULL while stopped */
    int fd;
    uint32_t events;
    void (*ready)(void *context, uint32_t events);
    void *context;
};

struct timer {
    struct loop *loop; /* NULL while stopped */
    int64_t due_ns;
    void (*fire)(void *context);
    void *context;
    struct timer *prev, *next;
};

struct loop *loop_new(void);
void loop_free(struct loop *loop);

/* Waits for the next events or timer, and runs their callbacks. */
void loop_turn(struct loop *loop);

/* Level-triggered. Stop a watch before closing its descriptor. */
void watch_start(struct watch *watch, struct loop *loop, int fd, uint32_t events,
                 void (*ready)(void *context, uint32_t events), void *context);
void watch_change(struct watch *watch, uint32_t events);
void watch_stop(struct watch *watch);

/* Fires once. Starting a running timer moves it. With no delay it fires at the end of this turn. */
void timer_start(struct timer *timer, struct loop *loop, int64_t delay_ms, void (*fire)(void *context),
                 void *context);
void timer_stop(struct timer *timer);

static inline bool timer_running(const struct timer *timer) {
    return timer->loop;
}
