/*
 * Starts a program that will handle hostile bytes. It gets its own mount, PID, network, IPC, UTS
 * and cgroup namespaces, a read-only root with little but itself and the shared libraries, no
 * capabilities, no environment, a seccomp filter, and only the descriptors that it is given.
 *
 * Under root it also gets a user id of its own. Under another user it keeps that user's id, inside
 * a user namespace. It is killed when the thread that started it ends, unless it is a block server.
 */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"
#include "jail/cgroup.h"
#include "jail/filter.h"

#define JAIL_FDS_MAX 272

/*
 * Asks a VMM or a disk server to flush and end. SIGTERM and SIGHUP are blocked in a jail: a host
 * that shuts down sends them to every process, and a keeper needs its children in order to save.
 */
#define JAIL_QUIT_SIGNAL SIGINT

/* How the message begins if a jail could not be made. */
#define JAIL_FAILURE "jail: "

struct jail_file {
    const char *outside; /* NULL for an empty file */
    const char *inside;
    bool is_writable;
};

/* A FUSE mount of one file. Whoever gets the device serves it. */
struct jail_served_file {
    const char *inside;
    bool is_writable;
    int *ret_device_fd;
};

/* A small folder in memory, for a program that must make its own sockets. Links do not work. */
#define JAIL_SHARED_FOLDER "/run"

struct jail_spec {
    enum jail_role role;
    const char *program; /* if it is not argv[0]; it is then run by descriptor, and not shown */
    char *const *argv;   /* argv[0] is the program's absolute path */
    const int *fds;      /* fds[i] becomes descriptor i */
    size_t fd_count;
    const struct jail_file *files; /* to show */
    size_t file_count;
    const struct jail_served_file *served;
    size_t served_count;
    int *ret_shared_fd; /* gets JAIL_SHARED_FOLDER; without this there is none */
    const struct cgroup *cgroup;
    uid_t uid_base;
    int64_t file_size_max;
    int64_t memory_max;                     /* for a tool, which has no cgroup */
    const struct jail_container *container; /* for that role, in place of files and limits */
};

/*
 * Returns the child once its program runs. If any step fails, nothing runs; descriptors that were
 * returned by then are still the caller's to close.
 */
pid_t jail_start(const struct jail_spec *spec, struct error *err);

/* Whether a jailed program's first thread has added a seccomp filter to the jail's. */
bool jail_has_own_filter(pid_t pid);

/* Runs a program to its end in a bare jail, to learn whether this host can make one. */
int jail_try(char *const *argv, uid_t uid_base, struct error *err);
