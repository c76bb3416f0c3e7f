/*
 * Where an agent finds things. In a container it has no privilege, so the host mounts all of this
 * before the agent starts, and carries out what the agent of a microVM would ask of its kernel.
 */
#pragma once

/* In the agent's first root, on every engine. */
#define IMAGE "/image"
#define SHIM "/shim"
#define WORKSPACE "/workspace"
#define ROOT "/root"

/* Of the overlay that becomes the root: twice the workspace's path, then its recorded options. */
#define OVERLAY_FORMAT "lowerdir=" SHIM ":" IMAGE ",upperdir=%s/upper,workdir=%s/work,%s"

/* Mounts that move from the first root to the same place in that one. */
#define STAGED_MOUNTS "/dev", "/proc", "/sys", "/run"

#define CONTAINER_AGENT "/sandlot-agent"
/* The agent's arguments are this, and the number of CPUs if the host has fewer. */
#define CONTAINER_FLAG "--container"

enum {
    CONTAINER_FD_LINK = 3,
    CONTAINER_FD_CPU_QUESTIONS, /* in that case, a seccomp listener for sched_getaffinity */
    CONTAINER_FD_COUNT,
};

/* The cgroup v2 hierarchy is at the second if the host's controllers are on v1. */
#define CONTAINER_CGROUPS "/sys/fs/cgroup"
#define CONTAINER_CGROUPS_BESIDE_V1 CONTAINER_CGROUPS "/unified"
/* In it, the one cgroup that is the agent's to change. */
#define CONTAINER_COMMANDS "commands"
