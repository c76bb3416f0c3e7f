#include "base/process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool process_find(const char *name, char ret_path[PATH_MAX])
{
    if (strchr(name, '/'))
        return text_copy(ret_path, PATH_MAX, name) && is_program(name);
    const char *user_path = getenv("PATH");
    auto_buf folders = {0};
    buf_printf(&folders, "%s:/usr/bin:/bin:/usr/sbin:/sbin", user_path ? user_path : "");
    char *rest = folders.data;
    for (const char *folder; (folder = strsep(&rest, ":"));)
        if (folder[0] == '/' && is_program(path_format(ret_path, "%s/%s", folder, name)))
            return true;
    return false;
}

static void arrange_fds(posix_spawn_file_actions_t *actions, const int *fds, int count)
{
    /* Through a range above them all, so that no move overwrites the source of another. */
    int above = count;
    for (int i = 0; i < count; i++)
        above = MAX(above, fds[i] + 1);
    for (int i = 0; i < count; i++) {
        if (fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, fds[i], above + i);
        else
            posix_spawn_file_actions_addopen(actions, above + i, "/dev/null", O_RDWR, 0);
    }
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(actions, above + i, i);
    posix_spawn_file_actions_addclosefrom_np(actions, count);
}

pid_t process_start(const struct process_spec *spec, struct error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    arrange_fds(&actions, spec->fds, (int)spec->fd_count);

    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    short flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    if (spec->own_session)
        flags |= POSIX_SPAWN_SETSID;
    posix_spawnattr_setflags(&attributes, flags);

    pid_t pid;
    int cause = posix_spawn(&pid, spec->path, &actions, &attributes, (char *const *)spec->argv,
                            spec->env ? (char *const *)spec->env : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (cause != 0)
        return fail_internal(err, "start %s: %s", spec->argv[0], strerror(cause));
    return pid;
}

int process_wait(pid_t pid)
{
    int status;
    while (waitpid(pid, &status, 0) < 0)
        if (errno != EINTR)
            return -1;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int process_run(const char *const *argv, struct buf *output, struct error *err)
{
    char path[PATH_MAX];
    if (!process_find(argv[0], path))
        return fail_internal(err, "%s is not installed; `sandlot doctor` names its package",
                             argv[0]);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_internal(err, "create a pipe: %m");
    auto_fd reader = ends[0];
    auto_fd writer = ends[1];
    struct process_spec spec = {
        .path = path, .argv = argv, .fds = (int[]){-1, writer, writer}, .fd_count = 3};
    pid_t pid = process_start(&spec, err);
    if (pid < 0)
        return -1;
    fd_drop(&writer);

    while (output->len < MIB && io_read_some(reader, output, 4 * KIB, NO_DEADLINE) > 0)
        continue;
    fd_drop(&reader);
    int code = process_wait(pid);
    if (code != 0)
        return fail_internal(err, "%s failed with code %d: %s", argv[0], code, buf_text(output));
    return 0;
}

int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int process_signal(int pidfd, int signal)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

void process_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
