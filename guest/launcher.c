#include "launcher.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "wire/agent.h"
#include "wire/frame.h"

enum {
    CONTROL_FD = 3,
    NULL_FD = 4,
    GROUPS_MAX = 1024
};

static _Noreturn void refuse(enum agent_failure kind, const char *format, ...) PRINTF(2, 3);
static _Noreturn void refuse(enum agent_failure kind, const char *format, ...)
{
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    struct buf payload = {0};
    buf_add_uint(&payload, 4, kind);
    buf_add_terminated(&payload, message);
    io_write_all(CONTROL_FD, buf_bytes(&payload), NO_DEADLINE);
    _exit(127);
}

/* Reads one line of /etc/group: name, password, id and members. */
static bool group_has_member(char *line, const char *user, gid_t *ret_gid)
{
    strsep(&line, ":");
    strsep(&line, ":");
    const char *id = strsep(&line, ":");
    int64_t gid;
    for (const char *member; (member = strsep(&line, ","));) {
        if (text_equal(member, user) && text_to_int(id, 0, UINT32_MAX - 1, &gid)) {
            *ret_gid = (gid_t)gid;
            return true;
        }
    }
    return false;
}

/* The file is read for each command, so that `usermod -aG` holds from the next one on. */
static void become_user(const struct agent_run *run)
{
    gid_t groups[GROUPS_MAX];
    size_t count = 0;
    groups[count++] = run->gid;
    struct buf file = {0};
    file_read("/etc/group", 16 * MIB, &file);
    char *rest = file.data;
    for (char *hit; count < GROUPS_MAX && rest && (hit = strstr(rest, run->user));) {
        char *previous_end = memrchr(rest, '\n', (size_t)(hit - rest));
        rest = previous_end ? previous_end + 1 : rest;
        count += group_has_member(strsep(&rest, "\n"), run->user, &groups[count]);
    }
    if (setgroups(count, groups) < 0 || setgid(run->gid) < 0 || setuid(run->uid) < 0)
        refuse(AGENT_FAILURE_OTHER, "cannot become %s: %m", run->user);
}

static _Noreturn void execute(const struct agent_run *run)
{
    become_user(run);
    if (chdir(run->cwd) < 0)
        refuse(AGENT_FAILURE_OTHER, "cannot use %s as the working directory: %m", run->cwd);
    if (!run->attach_stdin)
        dup2(NULL_FD, STDIN_FILENO);

    environ = run->env;
    execvp(run->argv[0], run->argv);
    if (errno == ENOENT || errno == ENOTDIR)
        refuse(AGENT_FAILURE_NO_EXECUTABLE, "executable not found: %s", run->argv[0]);
    refuse(AGENT_FAILURE_OTHER, "cannot execute %.300s: %m", run->argv[0]);
}

static _Noreturn void await_command(const int stdio[3], int control)
{
    /* The agent's own stdin is /dev/null. */
    int null = dup(STDIN_FILENO);
    for (int i = 0; i < 3; i++) {
        dup2(stdio[i], i);
        /* The command's user must be able to open /dev/stdout and the others again. */
        fchmod(i, 0666);
    }
    dup3(control, CONTROL_FD, O_CLOEXEC);
    dup3(null, NULL_FD, O_CLOEXEC);
    close_range(NULL_FD + 1, ~0U, 0);
    setsid();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    struct frame_reader reader = {.fd = CONTROL_FD, .payload_max = FRAME_PAYLOAD_MAX};
    struct frame frame;
    struct agent_run run;
    if (frame_receive(&reader, &frame, NO_DEADLINE) < 0 || !agent_run_decode(frame.payload, &run))
        refuse(AGENT_FAILURE_OTHER, "malformed command");
    execute(&run);
}

static int open_pipe(int *ret_ours, int *ret_theirs, bool we_write)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *ret_ours = ends[we_write];
    *ret_theirs = ends[!we_write];
    return fcntl(*ret_ours, F_SETFL, O_NONBLOCK);
}

int launcher_start(struct launcher *ret)
{
    CLEANUP(launcher_free)
    struct launcher made = {.control_fd = -1, .stdin_fd = -1, .stdout_fd = -1, .stderr_fd = -1};
    auto_fd control = -1;
    auto_fd input = -1;
    auto_fd output = -1;
    auto_fd errors = -1;
    if (!(made.group = group_acquire()) || io_socket_pair(&made.control_fd, &control) < 0 ||
        open_pipe(&made.stdin_fd, &input, true) < 0 ||
        open_pipe(&made.stdout_fd, &output, false) < 0 ||
        open_pipe(&made.stderr_fd, &errors, false) < 0)
        return -1;

    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .cgroup = (uint64_t)made.group->dir_fd,
    };
    made.pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (made.pid < 0)
        return -1;
    if (made.pid == 0)
        await_command((int[]){input, output, errors}, control);

    *ret = made;
    made = (struct launcher){.control_fd = -1, .stdin_fd = -1, .stdout_fd = -1, .stderr_fd = -1};
    return 0;
}

void launcher_free(struct launcher *launcher)
{
    if (launcher->group)
        group_release(TAKE(launcher->group));
    fd_drop(&launcher->control_fd);
    fd_drop(&launcher->stdin_fd);
    fd_drop(&launcher->stdout_fd);
    fd_drop(&launcher->stderr_fd);
    launcher->pid = 0;
}
