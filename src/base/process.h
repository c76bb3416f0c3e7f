/* Trusted helper programs. What handles a guest's bytes is started by jail/jail.h instead. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

/* Still names the running program after an upgrade has replaced its file. */
#define SELF_EXECUTABLE "/proc/self/exe"

struct process_spec {
    const char *path;
    const char *const *argv;
    const char *const *env; /* NULL inherits ours */
    const int *fds;         /* fds[i] becomes descriptor i; -1 is /dev/null; no others are open */
    size_t fd_count;
    bool own_session;
};

/* Looks in PATH, then in the sbin folders, which an ordinary user's PATH often lacks. */
bool process_find(const char *name, char ret_path[PATH_MAX]);

pid_t process_start(const struct process_spec *spec, struct error *err);

/* Returns the exit code, or 128 plus the fatal signal. */
int process_wait(pid_t pid);

/* Runs a program to its end and collects its output. A failure quotes that output. */
int process_run(const char *const *argv, struct buf *output, struct error *err);

/* Returns a pidfd. */
int process_open(pid_t pid);
int process_signal(int pidfd, int signal);

void process_raise_file_limit(void);
