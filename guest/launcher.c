#include "launcher.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "container.h"
#include "launch.h"

/* Kept for the next launcher, since its pages are already mapped. */
static struct launch *unused_launch;

static void release_launch(struct launcher *launcher)
{
    struct launch *launch = TAKE(launcher->launch);
    if (!launch)
        return;
    buf_free(&launch->request);
    agent_run_free(&launch->run);
    free(unused_launch);
    unused_launch = launch;
}

static int keep_our_end(const int ends[2], int ours, int *ret_ours, int *ret_theirs)
{
    *ret_ours = ends[ours];
    *ret_theirs = ends[!ours];
    return fcntl(*ret_ours, F_SETFL, O_NONBLOCK);
}

static int open_pipe(int *ret_ours, int *ret_theirs, bool we_write)
{
    int ends[2];
    return pipe2(ends, O_CLOEXEC) < 0 ? -1 : keep_our_end(ends, we_write, ret_ours, ret_theirs);
}

static int open_control(int *ret_ours, int *ret_theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    return keep_our_end(ends, 0, ret_ours, ret_theirs);
}

static int create_process(struct launcher *made)
{
    auto_fd control = -1;
    auto_fd input = -1;
    auto_fd output = -1;
    auto_fd errors = -1;
    if (!(made->group = group_acquire()) || open_control(&made->control_fd, &control) < 0 ||
        open_pipe(&made->stdin_fd, &input, true) < 0 ||
        open_pipe(&made->stdout_fd, &output, false) < 0 ||
        open_pipe(&made->stderr_fd, &errors, false) < 0)
        return -1;

    struct launch *launch = made->launch = unused_launch ? TAKE(unused_launch) : NEW(struct launch);
    memcpy(launch->stdio, (int[]){input, output, errors}, sizeof launch->stdio);
    launch->control_fd = control;
    launch->step = LAUNCH_WAITING;
    launch->cause = 0;
    made->pid = launch_clone(launch, made->group->dir_fd);
    return made->pid < 0 ? -1 : 0;
}

int launcher_start(struct launcher *ret)
{
    *ret = (struct launcher){.control_fd = -1, .stdin_fd = -1, .stdout_fd = -1, .stderr_fd = -1};
    if (create_process(ret) == 0)
        return 0;
    launcher_free(ret);
    return -1;
}

static int attach_terminal(struct launcher *launcher)
{
    struct launch *launch = launcher->launch;
    auto_fd master = terminal_open(launch->run.uid, launch->terminal);
    if (master < 0 || dup3(master, launcher->stdin_fd, O_CLOEXEC) < 0 ||
        dup3(master, launcher->stdout_fd, O_CLOEXEC) < 0)
        return -1;
    fd_drop(&launcher->stderr_fd);
    terminal_resize(master, launch->run.terminal_size);
    return 0;
}

const struct agent_run *launcher_run(struct launcher *launcher, struct bytes request)
{
    struct launch *launch = launcher->launch;
    buf_clear(&launch->request);
    buf_add(&launch->request, request.at, request.len);
    agent_run_free(&launch->run);
    errno = EBADMSG;
    if (!agent_run_decode(buf_bytes(&launch->request), &launch->run) ||
        (launch->run.terminal_size && attach_terminal(launcher) < 0))
        return NULL;
    /* Fewer, larger transfers. */
    if (launch->run.is_tool) {
        fcntl(launcher->stdin_fd, F_SETPIPE_SZ, (int)AGENT_WINDOW);
        fcntl(launcher->stdout_fd, F_SETPIPE_SZ, (int)AGENT_WINDOW);
    }
    group_leave_room(launcher->pid);
    /* If the process is dead, the end of the socket says so. */
    send(launcher->control_fd, "", 1, MSG_NOSIGNAL);
    return &launch->run;
}

static void describe_failure(const struct launch *launch, struct buf *out)
{
    const struct agent_run *run = &launch->run;
    const char *why = strerror(launch->cause);
    bool missing =
        launch->step == LAUNCH_PROGRAM && (launch->cause == ENOENT || launch->cause == ENOTDIR);
    buf_add_uint(out, 4, missing ? AGENT_FAILURE_NO_EXECUTABLE : AGENT_FAILURE_OTHER);
    if (missing)
        buf_printf(out, "executable not found: %.300s", run->argv[0]);
    else if (launch->cause == 0)
        buf_add_text(out, "the process was killed before it could start");
    else if (launch->step == LAUNCH_PROGRAM)
        buf_printf(out, "cannot execute %.300s: %s", run->argv[0], why);
    else if (launch->step == LAUNCH_DIRECTORY)
        buf_printf(out, "cannot use %.300s as the working directory: %s", run->cwd, why);
    else if (launch->step == LAUNCH_TERMINAL)
        buf_printf(out, "cannot open a terminal: %s", why);
    else if (in_container && launch->cause == EINVAL)
        buf_printf(out, "cannot become %.300s: a container has no user or group id above 65535",
                   run->user);
    else
        buf_printf(out, "cannot become %.300s: %s", run->user, why);
    buf_add(out, "", 1);
}

bool launcher_outcome(struct launcher *launcher, struct buf *failure)
{
    bool runs = launcher->launch->step == LAUNCH_PROGRAM && launcher->launch->cause == 0;
    if (runs)
        group_shield_agent(launcher->group, launcher->pid);
    else
        describe_failure(launcher->launch, failure);
    fd_drop(&launcher->control_fd);
    release_launch(launcher);
    return runs;
}

void launcher_free(struct launcher *launcher)
{
    if (launcher->group)
        group_release(TAKE(launcher->group));
    release_launch(launcher);
    fd_drop(&launcher->control_fd);
    fd_drop(&launcher->stdin_fd);
    fd_drop(&launcher->stdout_fd);
    fd_drop(&launcher->stderr_fd);
    launcher->pid = 0;
}
