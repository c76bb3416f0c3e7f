/*
 * A process that is forked ahead of need, with its cgroup and pipes, and becomes the next command.
 * That takes the fork off a command's path. It also keeps all that can block on a guest's file
 * system, such as finding the program, out of the agent.
 */
#pragma once

#include <sys/types.h>

#include "group.h"

struct launcher {
    pid_t pid;
    struct command_group *group;
    /* Takes one AGENT_RUN frame. Closes when the program runs, or yields an AGENT_FAILED payload.
     */
    int control_fd;
    int stdin_fd, stdout_fd, stderr_fd;
};

/* The descriptors are non-blocking. Returns -1 with errno. */
int launcher_start(struct launcher *ret);

void launcher_free(struct launcher *launcher);
