/* Keeps the end of what a machine's processes and its guest's console printed. */
#pragma once

#include <pthread.h>

#include "base/error.h"

struct console {
    int fd;
    int vmm_pidfd, disk_server_pidfd;
    pthread_t reader;
    bool is_read;
    /* The reader's, until console_finish. */
    char tail[2048];
    size_t len;
    bool guest_halted;
};

/*
 * Also ends a VMM that is of no more use, since its guest has halted or its disk server has ended.
 * `disk_server_pidfd` may be -1. The descriptors must stay open until console_finish.
 */
int console_watch(struct console *console, int vmm_pidfd, int disk_server_pidfd, struct error *err);

/* Once all who print have ended. */
void console_finish(struct console *console);

/* After that: adds the part of the tail that tells most. */
void console_quote(struct console *console, struct error *err);
