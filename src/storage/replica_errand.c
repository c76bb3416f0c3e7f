#include "storage/replica_errand.h"

#include "base/log.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards each is_wanted */
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;

static void await_turn(struct errand *errand)
{
    int64_t deadline = deadline_in(errand->period_ms);
    sleep_ms(errand->rest_ms);
    HOLD(&lock);
    while (!errand->is_wanted && cond_wait_until(&wanted, &lock, deadline))
        continue;
    errand->is_wanted = false;
}

static void *repeat(void *argument)
{
    struct errand *errand = argument;
    for (bool failing = false;; await_turn(errand)) {
        struct error err;
        bool failed = errand->work(errand->core, &err) < 0;
        if (failed && !failing)
            log_line("%s: %s", errand->failure, err.message);
        failing = failed;
    }
    return NULL;
}

int errand_start(struct core *core, struct errand *errand, struct error *err)
{
    errand->core = core;
    return thread_start(repeat, errand, NULL) < 0 ? fail_internal(err, "start a thread: %m") : 0;
}

void errand_wake(struct errand *errand)
{
    HOLD(&lock);
    errand->is_wanted = true;
    pthread_cond_broadcast(&wanted);
}
