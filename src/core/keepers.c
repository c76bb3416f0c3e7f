#include "core/keepers.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "core/machine_cgroups.h"

static int connect_to(const struct core *core, const char *session_id)
{
    auto_fd dir =
        open(HOME_SESSION(&core->host.home, session_id), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? -1 : unix_connect(dir, KEEPER_SOCKET);
}

bool keeper_adopt(const struct core *core, const char *id, struct keeper_handle *ret)
{
    *ret = KEEPER_HANDLE_INIT;
    TEXT_COPY(ret->id, id);
    auto_fd fd = connect_to(core, id);
    struct ucred peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    ret->pidfd = process_open(peer.pid);
    /* If the socket still answers, the process id had not passed to another process. */
    auto_fd again = connect_to(core, id);
    if (again < 0)
        fd_drop(&ret->pidfd);
    return ret->pidfd >= 0;
}

bool keeper_is_gone(const struct core *core, const char *id)
{
    auto_fd dir = open(HOME_SESSION(&core->host.home, id), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? errno == ENOENT : flock(dir, LOCK_SH | LOCK_NB) == 0;
}

void keeper_await_end(const struct core *core, struct keeper_handle *keeper, int64_t deadline)
{
    if (keeper->pidfd >= 0) {
        if (io_wait(keeper->pidfd, POLLIN, deadline) < 0)
            process_signal(keeper->pidfd, SIGKILL);
        waitid(P_PIDFD, (id_t)keeper->pidfd, &(siginfo_t){0}, WEXITED);
    }
    /* One that was past listening when we came has no pidfd, but holds its folder to the end. */
    auto_fd dir =
        open(HOME_SESSION(&core->host.home, keeper->id), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir >= 0)
        file_lock_by(dir, deadline_in(KEEPER_REPLY_MS));
    machine_cgroups_remove(core, keeper->id);
}

void keeper_handle_close(struct keeper_handle *keeper)
{
    link_close(&keeper->link);
    fd_drop(&keeper->pidfd);
    json_decref(TAKE(keeper->authority));
}

void keeper_end_leftover(const struct core *core, const char *id)
{
    struct keeper_handle keeper;
    keeper_adopt(core, id, &keeper);
    keeper_await_end(core, &keeper, 0);
    keeper_handle_close(&keeper);
}

void keeper_discard(const struct core *core, struct keeper_handle *keeper)
{
    link_close(&keeper->link);
    keeper_await_end(core, keeper, 0);
    keeper_handle_close(keeper);
    unlink(HOME_LAYER(&core->host.home, keeper->id));
    dir_remove(HOME_SESSION(&core->host.home, keeper->id));
}

int keeper_request(const struct core *core, const char *session_id, json_t *request,
                   struct frame_reader *ret_link, struct error *err)
{
    *ret_link = link_over(connect_to(core, session_id));
    if (ret_link->fd >= 0)
        return link_send(ret_link, request, err);
    json_decref(request);
    if (errno == ENOENT || errno == ECONNREFUSED)
        return link_fail_stopped(err);
    return fail_internal(err, "reach the sandbox's keeper: %m");
}

json_t *keeper_call(const struct core *core, const char *session_id, json_t *request,
                    struct error *err)
{
    auto_link link = link_over(-1);
    if (keeper_request(core, session_id, request, &link, err) < 0)
        return NULL;
    return link_receive(&link, deadline_in(KEEPER_REPLY_MS), err);
}

json_t *keeper_status(const struct core *core, const char *session_id, int64_t deadline)
{
    struct error ignored;
    auto_link link = link_over(-1);
    if (keeper_request(core, session_id, JSON("{ss}", "op", "status"), &link, &ignored) < 0)
        return NULL;
    return link_receive(&link, deadline, &ignored);
}
