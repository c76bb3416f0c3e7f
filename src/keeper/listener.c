#include "keeper/listener.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/socket.h>

/* With two, requests that come one after another never start a thread. */
#define SPARE_THREADS 2
#define RETRY_MS 10

static atomic_int waiting;

static void *take_connections(void *argument);

static int add_thread(struct keeper *keeper)
{
    waiting++;
    int result = thread_start(take_connections, keeper, NULL);
    waiting += result;
    return result;
}

static void serve(struct keeper *keeper, int fd)
{
    auto_link link = link_over(fd);
    struct error err;
    /* A request may wait for ever, so the last thread takes none. */
    int result = --waiting == 0 && add_thread(keeper) < 0
                     ? fail(&err, 503, "unavailable", "the host has no thread to spare")
                     : keeper_dispatch(keeper, &link, &err);
    if (result < 0)
        link_send_error(&link, &err);
}

static void *take_connections(void *argument)
{
    struct keeper *keeper = argument;
    for (;;) {
        int fd = accept4(keeper->listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 && errno == EINVAL)
            return NULL;
        if (fd < 0) {
            sleep_ms(RETRY_MS);
            continue;
        }
        serve(keeper, fd);
        int now = ++waiting;
        if (now > SPARE_THREADS && atomic_compare_exchange_strong(&waiting, &now, now - 1))
            return NULL;
    }
}

int listener_open(struct keeper *keeper, struct error *err)
{
    if (fcntl(keeper->listen_fd, F_SETFL, 0) < 0)
        return fail_internal(err, "listen for the daemon: %m");
    for (int i = 0; i < SPARE_THREADS; i++)
        if (add_thread(keeper) < 0)
            return fail_internal(err, "start a thread: %m");
    return 0;
}

/* The descriptor stays, since threads are using it. */
void listener_close(const struct keeper *keeper)
{
    shutdown(keeper->listen_fd, SHUT_RDWR);
}
