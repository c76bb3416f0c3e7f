#pragma once

#include <limits.h>
#include <time.h>

#include "base/scope.h"

/* Deadlines are milliseconds on the monotonic clock. */
#define NO_DEADLINE INT64_MAX

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int64_t epoch_ms(void)
{
    return clock_ns(CLOCK_REALTIME) / 1000000;
}

static inline int64_t monotonic_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / 1000000;
}

static inline int64_t deadline_in(int64_t ms)
{
    return monotonic_ms() + ms;
}

/* The timeout argument of poll. */
static inline int deadline_timeout(int64_t deadline)
{
    if (deadline == NO_DEADLINE)
        return -1;
    int64_t left = deadline - monotonic_ms();
    return (int)MAX(0, MIN(left, INT_MAX));
}

static inline struct timespec timespec_of_ms(int64_t ms)
{
    return (struct timespec){ms / 1000, ms % 1000 * 1000000};
}

static inline void sleep_ms(int64_t ms)
{
    struct timespec left = timespec_of_ms(ms);
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}
