#include "jail/tool.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"

#define QUOTED_MAX 500

int tool_start(const struct tool_spec *spec, struct tool *ret, struct error *err)
{
    int errors[2];
    auto_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (spec->fd_count > TOOL_FDS_MAX)
        return fail_internal(err, JAIL_FAILURE "too many descriptors");
    /* The jail's user is nobody that we could give the file to. */
    if (null < 0 || (spec->output_path && chmod(spec->output_path, 0666) < 0) ||
        pipe2(errors, O_CLOEXEC) < 0)
        return fail_internal(err, "start %s: %m", spec->argv[0]);
    auto_fd ours = errors[0];
    auto_fd theirs = errors[1];
    int fds[JAIL_FDS_MAX] = {spec->input_fd < 0 ? null : spec->input_fd,
                             spec->output_fd < 0 ? null : spec->output_fd, theirs};
    for (size_t i = 0; i < spec->fd_count; i++)
        fds[TOOL_FIRST_FD + i] = spec->fds[i];
    struct jail_spec jail = {
        .role = JAIL_TOOL,
        .program = *spec->argv[0] == '/' ? NULL : SELF_EXECUTABLE,
        .argv = (char *const *)spec->argv,
        .fds = fds,
        .fd_count = TOOL_FIRST_FD + spec->fd_count,
        .files = &(struct jail_file){spec->output_path, TOOL_OUTPUT, .is_writable = true},
        .file_count = spec->output_path != NULL,
        .cgroup = &(struct cgroup){0},
        .uid_base = spec->uid_base,
        .file_size_max = spec->file_size_max,
        .memory_max = spec->memory_max,
    };
    pid_t pid = fcntl(ours, F_SETFL, O_NONBLOCK) < 0 ? fail_internal(err, "fcntl: %m")
                                                     : jail_start(&jail, err);
    if (pid > 0)
        *ret = (struct tool){pid, fd_take(&ours)};
    return pid > 0 ? 0 : -1;
}

static int reap(struct tool *tool)
{
    int code = process_wait(tool->pid);
    tool->pid = 0;
    fd_drop(&tool->errors_fd);
    return code;
}

void tool_kill(struct tool *tool)
{
    if (tool->pid > 0 && kill(tool->pid, SIGKILL) == 0)
        reap(tool);
}

int tool_finish(struct tool *tool, int64_t deadline, struct error *err)
{
    auto_fd pidfd = process_open(tool->pid);
    auto_buf said = {0};
    while (monotonic_ms() < deadline && io_read_some(tool->errors_fd, &said, KIB, deadline) > 0)
        buf_consume(&said, said.len - MIN(said.len, QUOTED_MAX));
    if (io_wait(pidfd, POLLIN, deadline) < 0) {
        tool_kill(tool);
        return fail_internal(err, "a jailed helper did not finish in time");
    }
    int code = reap(tool);
    const char *words = said.len > 0 ? text_trim(said.data) : "";
    if (code == EXIT_FAILURE && *words)
        return fail_input(err, "%s", words);
    return code == 0 ? 0
                     : fail_internal(err, "a jailed helper ended with code %d%s%s", code,
                                     *words ? ": " : "", words);
}
