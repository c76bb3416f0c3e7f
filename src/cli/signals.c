#include "cli/signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "base/log.h"
#include "base/thread.h"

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

static struct {
    pthread_t thread;
    int end_fd;
    int taken;
} waiting;

static void *watch_wait(void *notice)
{
    sigset_t signals = signals_held();
    auto_fd signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    struct pollfd fds[] = {{waiting.end_fd, POLLIN, 0}, {signal_fd, POLLIN, 0}};
    if (poll(fds, ARRAY_LEN(fds), -1) <= 0 || !fds[1].revents || sigwait(&signals, &waiting.taken))
        return NULL;
    log_line("%s", (const char *)notice);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    poll(fds, 1, -1);
    return NULL;
}

void signals_begin_wait(const char *notice)
{
    signals_hold();
    waiting.end_fd = eventfd(0, EFD_CLOEXEC);
    if (waiting.end_fd >= 0 && thread_start(watch_wait, (void *)notice, &waiting.thread) < 0)
        fd_drop(&waiting.end_fd);
}

void signals_end_wait(void)
{
    if (waiting.end_fd < 0)
        return;
    eventfd_write(waiting.end_fd, 1);
    pthread_join(waiting.thread, NULL);
    fd_drop(&waiting.end_fd);
    if (waiting.taken)
        kill(getpid(), waiting.taken);
}
