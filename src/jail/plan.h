/*
 * What a jail's first process works from; only for this folder.
 *
 * Its parent may have other threads. So it takes no lock and allocates nothing, and it changes ids
 * with raw system calls, since libc's would wait for threads that it does not have.
 */
#pragma once

#include <linux/filter.h>

#include "jail/container.h"
#include "jail/jail.h"

struct plan {
    const struct jail_spec *spec;
    bool privileged;
    uid_t uid; /* as the jail sees it */
    char uid_map[32], gid_map[32];
    struct sock_fprog filter;
    int report_fd, program_fd;
};

/* jail.c: with a negative `result`, tells the parent of the step and errno, and exits. */
void plan_check(const struct plan *plan, long result, const char *step);

/* jail.c: gives the parent a copy of the descriptor, for it to store in `ret`. */
void plan_hand_over(const struct plan *plan, int fd, int *ret);

/* root.c */
void plan_enter_root(const struct plan *plan);

/* root.c: shows a tree of the host in the working directory, with these MOUNT_ATTR flags. */
void plan_show(const struct plan *plan, const char *outside, const char *inside, uint64_t flags);
/* root.c: mounts a root in memory over a folder that is of no more use, and changes to it. */
void plan_begin_root(const struct plan *plan, const char *over, const char *options);
void plan_switch_root(const struct plan *plan);

/* container_root.c */
void plan_enter_container_root(const struct plan *plan);

/* container.c: the first comes before the descriptors are arranged, and the second after. */
void plan_become_guest_root(const struct plan *plan);
void plan_confine_guest_root(const struct plan *plan);
