/* Faults on request, with which planted.test.mjs shows that each kind of process is heard. */
#include <limits.h>
#include <signal.h>

#include "base/scope.h"
#include "runtime.h"

enum {
    SIGNAL_USE_AFTER_FREE = 60,
    SIGNAL_OVERFLOW,
    SIGNAL_LEAK
};

static int *volatile freed;
static void *volatile only_pointer;
static volatile int number = INT_MAX;

static void commit_fault(int signal)
{
    if (signal == SIGNAL_USE_AFTER_FREE)
        number = *freed;
    else if (signal == SIGNAL_OVERFLOW)
        number = number + 1;
    else
        only_pointer = NULL;
}

void faults_listen(void)
{
    only_pointer = NEW(int);
    freed = NEW(int);
    free(freed);
    for (int signal = SIGNAL_USE_AFTER_FREE; signal <= SIGNAL_LEAK; signal++)
        sigaction(signal, &(struct sigaction){.sa_handler = commit_fault, .sa_flags = SA_RESTART},
                  NULL);
}
