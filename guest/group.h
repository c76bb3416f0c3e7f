/*
 * A cgroup for each command. It lets a signal reach the whole process tree, and keeps a command
 * that forks or allocates without end from starving the agent and later commands.
 */
#pragma once

#include "base/error.h"

struct command_group {
    struct command_group *next;
    unsigned number;
    int dir_fd;
    bool killed;
};

int groups_setup(struct error *err);

/* Returns an empty group, or NULL with errno. */
struct command_group *group_acquire(void);
/* The group is used again once the last of its processes has ended. */
void group_release(struct command_group *group);

/* In a container, where a group has no limit of its own: gives a command half of the free tasks. */
void group_leave_room(pid_t command);
/*
 * In a container, where the agent is a process like any other: has the kernel end the command first
 * when memory runs out. Only after its exec, since until then it shares the agent's memory and
 * score.
 */
void group_shield_agent(const struct command_group *group, pid_t command);

bool group_is_populated(const struct command_group *group);

void group_signal(struct command_group *group, int signal);
