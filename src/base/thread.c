#include "base/thread.h"

bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline)
{
    if (deadline == NO_DEADLINE)
        return pthread_cond_wait(cond, mutex) == 0;
    struct timespec until = timespec_of_ms(deadline);
    return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until) == 0;
}

int thread_start(void *(*run)(void *), void *argument, pthread_t *ret_joinable)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, MIB);
    if (!ret_joinable)
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int cause = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    if (cause != 0) {
        errno = cause;
        return -1;
    }
    if (ret_joinable)
        *ret_joinable = thread;
    return 0;
}

struct errand {
    int (*work)(void *context, struct error *err);
    void *context;
    struct error *err;
    int result;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->result = errand->work(errand->context, errand->err);
    return NULL;
}

int thread_run_apart(int (*work)(void *context, struct error *err), void *context,
                     struct error *err)
{
    struct errand errand = {work, context, err};
    pthread_t thread;
    if (thread_start(run_errand, &errand, &thread) < 0)
        return fail_internal(err, "start a thread: %m");
    pthread_join(thread, NULL);
    return errand.result;
}
