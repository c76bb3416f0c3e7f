#include "core/keepers.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "broker/authority.h"
#include "core/machine_cgroups.h"
#include "disk/workspace.h"

#define LAUNCH_MS 240000

json_t *keeper_blank_workspace(void)
{
    return JSON("{ss}", "overlayOptions", WORKSPACE_OVERLAY_OPTIONS);
}

static int spawn(const struct core *core, struct keeper_handle *keeper, struct error *err)
{
    /* The lock passes to the keeper with the descriptor, so the folder is never without it. */
    const char *path = HOME_SESSION(&core->host.home, keeper->id);
    auto_fd dir = mkdir(path, 0700) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_fd theirs = -1;
    if (dir < 0 || flock(dir, LOCK_EX | LOCK_NB) < 0 || io_socket_pair(&keeper->link.fd, &theirs))
        return fail_internal(err, "create %s: %m", path);

    struct process_spec spec = {
        .path = SELF_EXECUTABLE,
        .argv = (const char *[]){"sandlot", "keeper", keeper->id, NULL},
        .env = (const char *[]){NULL},
        .fds = (int[]){-1, -1, -1, [KEEPER_FD_LINK] = theirs, [KEEPER_FD_DIR] = dir},
        .fd_count = KEEPER_FD_COUNT,
        .own_session = true,
    };
    pid_t pid = process_start(&spec, err);
    if (pid < 0)
        return -1;
    keeper->pidfd = process_open(pid);
    if (keeper->pidfd >= 0)
        return 0;
    error_set(err, 500, "internal", "watch the keeper: %m");
    kill(pid, SIGKILL);
    process_wait(pid);
    return -1;
}

static int start_machine(struct core *core, struct keeper_handle *keeper,
                         const struct blueprint *blueprint, const json_t *workspace, bool rehearse,
                         struct error *err)
{
    json_t *request =
        JSON("{ss ss ss so so* so*}", "id", keeper->id, "template", blueprint->template, "layer",
             HOME_LAYER(&core->host.home, keeper->id), "machine",
             machine_spec_encode(&blueprint->machine), "workspace", json_deep_copy(workspace),
             "rehearsal", rehearse ? json_deep_copy(blueprint->rehearsal) : NULL);
    int sent = link_send(&keeper->link, request, err);
    keeper->authority = authority_generate();
    auto_json *ready = sent < 0 ? NULL : link_receive(&keeper->link, deadline_in(LAUNCH_MS), err);
    if (!ready && err->status == 410)
        return fail_internal(err, "the keeper died");
    return ready ? 0 : -1;
}

int keeper_launch(struct core *core, const struct shape *shape, const json_t *workspace,
                  bool rehearse, struct keeper_handle *ret, struct error *err)
{
    auto_blueprint blueprint = {0};
    if (core_blueprint(core, shape, &blueprint, err) < 0)
        return -1;
    struct keeper_handle keeper = {.link = link_over(-1), .pidfd = -1};
    id_generate(SESSION_ID_PREFIX, keeper.id);
    if (spawn(core, &keeper, err) < 0 ||
        start_machine(core, &keeper, &blueprint, workspace, rehearse, err) < 0) {
        keeper_discard(core, &keeper);
        return -1;
    }
    *ret = keeper;
    return 0;
}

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
