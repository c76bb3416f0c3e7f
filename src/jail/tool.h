/* A helper that works through hostile files in a jail, at low priority, and then exits. */
#pragma once

#include "jail/jail.h"

struct tool_spec {
    /* Either a program's absolute path, or "sandlot" for this one, and then its arguments. */
    const char *const *argv;
    int input_fd, output_fd; /* -1 for none */
    const int *fds;          /* become 3, 4 and so on */
    size_t fd_count;
    /* For a program that wants a path: a file in a private folder, to be TOOL_OUTPUT inside. */
    const char *output_path;
    int64_t file_size_max, memory_max;
    uid_t uid_base;
};

#define TOOL_OUTPUT "/output"
#define TOOL_FIRST_FD 3
#define TOOL_FDS_MAX (JAIL_FDS_MAX - TOOL_FIRST_FD)

struct tool {
    pid_t pid; /* 0 if it does not run */
    int errors_fd;
};

/* It dies with the calling thread. */
int tool_start(const struct tool_spec *spec, struct tool *ret, struct error *err);

/*
 * Waits for it, and kills it at the deadline. A failure quotes its stderr. It is the input's fault
 * (400) if the tool exits with 1, and ours (500) otherwise.
 */
int tool_finish(struct tool *tool, int64_t deadline, struct error *err);

void tool_kill(struct tool *tool);
#define auto_tool CLEANUP(tool_kill) struct tool
