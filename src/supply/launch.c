#include "supply/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/process.h"
#include "broker/authority.h"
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

int keeper_launch(struct core *core, const struct blueprint *blueprint, const json_t *workspace,
                  bool rehearse, struct keeper_handle *ret, struct error *err)
{
    struct keeper_handle keeper = {.link = link_over(-1), .pidfd = -1};
    id_generate(SESSION_ID_PREFIX, keeper.id);
    if (spawn(core, &keeper, err) < 0 ||
        start_machine(core, &keeper, blueprint, workspace, rehearse, err) < 0) {
        keeper_discard(core, &keeper);
        return -1;
    }
    *ret = keeper;
    return 0;
}
