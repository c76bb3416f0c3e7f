/* Running commands: their input, output, signals and exit. Nothing here blocks. */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "wire/frame.h"

#define COMMANDS_POLL_MAX (4 * AGENT_COMMANDS_MAX)

/* Handles a frame on a command's channel. */
void commands_receive(const struct frame *frame);
/* An interactive shell ignores SIGTERM, and would make a stop wait out its grace. */
void commands_signal_terminals(int signal);
void commands_reaped(pid_t pid, int status);

/* Whether one has exited, and its last output and exit code are about to be sent. */
bool commands_owe_exit(void);

/* Lists what to wait for, and moves `deadline` forward to the first timeout. */
size_t commands_watch(struct pollfd *fds, int64_t *deadline);
/* Acts on the result. No command may have been added since commands_watch. */
void commands_serve(const struct pollfd *fds);

/* What can wait until the keeper has been answered: tidying, and the next launcher. */
void commands_prepare(void);

/* Does now what that would leave for a lull. */
void commands_stock_up(void);
