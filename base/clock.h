#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

/* Nanoseconds on `clock`, or -1 where it cannot be read, as with the CPU clock of a process that is gone. */
static inline int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    return clock_gettime(clock, &now) < 0 ? -1 : now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline int64_t now_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

static inline int64_t now_ms(void) {
    return now_ns() / NS_PER_MS;
}

static inline int64_t unix_ms(void) {
    return clock_ns(CLOCK_REALTIME) / NS_PER_MS;
}
