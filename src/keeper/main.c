#include "keeper/main.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "config/service.h"
#include "keeper/disks.h"
#include "keeper/listener.h"

static int await_claim(struct keeper *keeper, struct frame_reader *link, struct error *err)
{
    auto_json *start = link_receive(link, NO_DEADLINE, err);
    if (!start || service_move_to_sandboxes(err) < 0 || keeper_start(keeper, start, err) < 0 ||
        link_send(link, json_object(), err) < 0)
        return -1;
    auto_json *claim = link_receive(link, NO_DEADLINE, err);
    if (!claim || keeper_claim(keeper, claim, err) < 0)
        return -1;
    int64_t started_at = epoch_ms();
    keeper->expires_at = started_at + json_int_at(claim, "timeout");
    if (listener_open(keeper, err) < 0)
        return -1;
    return link_send(link, JSON("{sI}", "startedAt", (json_int_t)started_at), err);
}

int keeper_main(void)
{
    static struct keeper keeper = {
        .listen_fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    if (fchdir(KEEPER_FD_DIR) < 0 || (keeper.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return 2;
    prctl(PR_SET_NAME, "sandlot-keeper");
    /* A host that shuts down sends SIGTERM, which is read as a request to stop, and SIGHUP. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, NULL);

    struct error err;
    struct frame_reader link = link_over(KEEPER_FD_LINK);
    bool claimed = await_claim(&keeper, &link, &err) == 0;
    frame_reader_free(&link);
    if (claimed) {
        /* Connection threads may still be waiting; they end with the process. */
        keeper_supervise(&keeper);
        _exit(0);
    }

    disks_explain_failure(&err);
    /* Nobody has used this machine, so nothing of it is worth keeping. */
    egress_stop(keeper.egress);
    machine_free(&keeper.machine);
    if (*keeper.tops[AGENT_WORKSPACE].path) {
        auto_free char *dir = getcwd(NULL, 0);
        disks_remove(&keeper);
        if (dir)
            dir_remove(dir);
    }
    link_send_error(&link, &err);
    return 1;
}
