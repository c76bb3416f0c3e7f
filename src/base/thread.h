#pragma once

#include <pthread.h>

#include "base/clock.h"
#include "base/error.h"

static inline pthread_mutex_t *mutex_acquire(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void mutex_release(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

#define HOLD_NAMED(mutex, n)                                                                       \
    CLEANUP(mutex_release) __attribute__((unused)) pthread_mutex_t *held_##n = mutex_acquire(mutex)
#define HOLD_NUMBERED(mutex, n) HOLD_NAMED(mutex, n)

/* Holds the mutex until the end of the scope. */
#define HOLD(mutex) HOLD_NUMBERED(mutex, __LINE__)

/* Returns false once the deadline has passed. */
bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline);

/* The thread is detached unless `ret_joinable` is given. Returns -1 with errno on failure. */
int thread_start(void *(*run)(void *), void *argument, pthread_t *ret_joinable);

/* For work that changes its thread's namespaces or ids: runs it on a new one, and waits. */
int thread_run_apart(int (*work)(void *context, struct error *err), void *context,
                     struct error *err);
