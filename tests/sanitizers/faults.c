/* Faults on request, with which planted.test.mjs shows that each kind of process is heard. */
#include <limits.h>
#include <signal.h>

#include "base/clock.h"
#include "base/thread.h"
#include "runtime.h"

#define RACE_MS 200

enum {
    SIGNAL_USE_AFTER_FREE = 60,
    SIGNAL_OVERFLOW,
    SIGNAL_LEAK,
    SIGNAL_RACE
};

static int *volatile freed;
static void *volatile only_pointer;
static volatile int number = INT_MAX;

static void *write_number(void *unused)
{
    number = 0;
    return NULL;
}

static void race(void)
{
    pthread_t other;
    if (thread_start(write_number, NULL, &other) < 0)
        return;
    sleep_ms(RACE_MS);
    write_number(NULL);
    pthread_join(other, NULL);
}

static void commit_fault(int signal)
{
    if (signal == SIGNAL_USE_AFTER_FREE)
        number = *freed;
    else if (signal == SIGNAL_OVERFLOW)
        number = number + 1;
    else if (signal == SIGNAL_RACE)
        race();
    else
        only_pointer = NULL;
}

void faults_listen(void)
{
    only_pointer = NEW(int);
    freed = NEW(int);
    free(freed);
    for (int signal = SIGNAL_USE_AFTER_FREE; signal <= SIGNAL_RACE; signal++)
        sigaction(signal, &(struct sigaction){.sa_handler = commit_fault, .sa_flags = SA_RESTART},
                  NULL);
}
