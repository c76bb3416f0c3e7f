#include "cli/signals.h"

static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

/* One that nohup or a shell made us ignore would not reach a local command either. */
static bool is_heeded(int signal)
{
    struct sigaction present;
    return sigaction(signal, NULL, &present) == 0 && present.sa_handler != SIG_IGN;
}

sigset_t signals_held(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (is_heeded(numbers[i]))
            sigaddset(&signals, numbers[i]);
    return signals;
}

void signals_hold(void)
{
    sigset_t signals = signals_held();
    sigaddset(&signals, SIGPIPE);
    /* In a background job, reading the terminal then fails instead of stopping us. */
    sigaddset(&signals, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

int signals_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (sigismember(&pending, numbers[i]) == 1)
            return numbers[i];
    return 0;
}

int signals_check(struct error *err)
{
    return signals_pending() ? fail(err, 500, INTERRUPTED_ERROR, "interrupted") : 0;
}
