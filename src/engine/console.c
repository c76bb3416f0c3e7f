#include "engine/console.h"

#include <poll.h>
#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "base/thread.h"
#include "jail/jail.h"

#define QUOTED_MAX 400
/* Between reads, or a guest that floods its console would have a core of the keeper's for free. */
#define REST_MS 1

static void keep(struct console *console, const struct buf *chunk)
{
    const size_t half = sizeof console->tail / 2;
    if (console->len > half) {
        memmove(console->tail, console->tail + console->len - half, half);
        console->len = half;
    }
    for (size_t i = 0; i < chunk->len; i++)
        if (chunk->data[i] != '\0' && chunk->data[i] != '\r')
            console->tail[console->len++] = chunk->data[i];
    console->tail[console->len] = '\0';
}

/*
 * The kernel's last line. After a halt the VMM would run on, and Firecracker after a power-off too.
 * A guest that forges the line ends only itself.
 */
static bool tells_of_halt(const struct console *console)
{
    return strstr(console->tail, "] reboot: Power down") ||
           strstr(console->tail, "] reboot: Power off not available") ||
           strstr(console->tail, "] reboot: System halted");
}

static void *read_console(void *argument)
{
    struct console *console = argument;
    struct pollfd fds[] = {{console->fd, POLLIN, 0}, {console->disk_server_pidfd, POLLIN, 0}};
    for (auto_buf chunk = {0};; buf_clear(&chunk)) {
        if (poll(fds, ARRAY_LEN(fds), -1) < 0)
            continue;
        if (fds[0].revents &&
            io_read_some(console->fd, &chunk, sizeof console->tail / 2 - 1, NO_DEADLINE) <= 0)
            return NULL;
        keep(console, &chunk);
        /* Whichever writes the layers gets to flush them. */
        if (!console->guest_halted && (console->guest_halted = tells_of_halt(console)))
            process_signal(fds[1].fd >= 0 ? fds[1].fd : console->vmm_pidfd, JAIL_QUIT_SIGNAL);
        if (fds[1].revents) {
            process_signal(console->vmm_pidfd, SIGKILL);
            fds[1].fd = -1;
        }
        if (!(fds[0].revents & POLLHUP))
            sleep_ms(REST_MS);
    }
}

int console_watch(struct console *console, int vmm_pidfd, int disk_server_pidfd, struct error *err)
{
    console->vmm_pidfd = vmm_pidfd;
    console->disk_server_pidfd = disk_server_pidfd;
    console->is_read = thread_start(read_console, console, &console->reader) == 0;
    return console->is_read ? 0 : fail_internal(err, "watch the VMM: %m");
}

void console_finish(struct console *console)
{
    if (console->is_read)
        pthread_join(console->reader, NULL);
    console->is_read = false;
    fd_drop(&console->fd);
}

void console_quote(struct console *console, struct error *err)
{
    char *words = console->tail;
    /* A warning at start is never why it ended. */
    for (char *end;
         (end = strchr(words, '\n')) && memmem(words, (size_t)(end - words), "warning:", 8);)
        words = end + 1;
    words = text_trim(words);
    /* Of a kernel panic, the place says more than the registers that follow it. */
    for (char *place; *words && (place = strstr(words + 1, "RIP: "));)
        words = place;
    if (text_after(words, "RIP: "))
        words[strnlen(words, QUOTED_MAX)] = '\0';
    size_t len = strlen(words);
    if (len > 0)
        error_set(err, err->status, err->code, "%s; its last words: %s", err->message,
                  words + len - MIN(len, QUOTED_MAX));
}
