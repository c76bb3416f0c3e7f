/*
 * A process that is made ahead of need, with its cgroup and pipes, and becomes the next command.
 * That takes the fork off a command's path. It also keeps all that can block on a guest's file
 * system, such as finding the program, out of the agent.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "group.h"

struct launcher {
    pid_t pid;
    struct command_group *group;
    struct launch *launch; /* shared with the process until it runs the program */
    int control_fd;        /* reaches its end at that moment, or when the process dies */
    int stdin_fd, stdout_fd, stderr_fd;
};

/* The descriptors are non-blocking. Returns -1 with errno. */
int launcher_start(struct launcher *ret);

/*
 * Hands over the payload of AGENT_RUN and returns what it says, or NULL with errno. If it asks for
 * a terminal, stdin_fd and stdout_fd become that terminal's master.
 */
const struct agent_run *launcher_run(struct launcher *launcher, struct bytes request);

/* Once control_fd has ended: whether the program runs. If not, adds AGENT_FAILED's payload. */
bool launcher_outcome(struct launcher *launcher, struct buf *failure);

/* Only once the process has run its program, or died. */
void launcher_free(struct launcher *launcher);
