/*
 * What a launcher process does. It shares the agent's memory, as after vfork but without stopping
 * the agent: under emulation, copying and dropping an address space would add half to the cost of
 * a short command. So this code must not allocate, lock or touch errno.
 */
#pragma once

#include <limits.h>

#include "terminal.h"
#include "wire/agent.h"

#define LAUNCH_GROUPS_MAX 1024

enum launch_step {
    LAUNCH_WAITING,
    LAUNCH_TERMINAL,
    LAUNCH_USER,
    LAUNCH_DIRECTORY,
    LAUNCH_PROGRAM
};

struct launch {
    int stdio[3], control_fd;
    struct buf request;
    struct agent_run run; /* set before the byte on control_fd that starts it */
    char terminal[TERMINAL_PATH_SIZE];

    enum launch_step step;
    int cause; /* the errno that it failed with, or 0 */

    char path[PATH_MAX];
    gid_t groups[LAUNCH_GROUPS_MAX];
    char group_file[1024 * KIB];
    _Alignas(16) char stack[64 * KIB];
};

/* Starts the process in that cgroup. Returns its id, or -1 with errno. */
pid_t launch_clone(struct launch *launch, int cgroup_fd);
