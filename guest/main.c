/*
 * The agent: PID 1 of every sandbox, on one thread. The host relies on none of this, since root in
 * the guest can replace it.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "commands.h"
#include "container.h"
#include "group.h"
#include "identity.h"
#include "interfaces.h"
#include "link.h"
#include "ports.h"
#include "root.h"
#include "splices.h"
#include "system.h"
#include "tools.h"
#include "volumes.h"
#include "warmup.h"

/* How long killed processes get to go before the workspace is frozen in spite of them. */
#define KILL_WAIT_MS 3000

static enum {
    BARE,
    SERVING,
    TERMINATING,
    KILLING,
    FROZEN
} stage;
static int64_t stage_deadline = NO_DEADLINE;
static int console = STDERR_FILENO;

static _Noreturn void give_up(const char *message)
{
    dprintf(console, "sandlot-agent: %s\n", message);
    reboot(RB_AUTOBOOT);
    _exit(1);
}

static void answer(int result, const struct error *err)
{
    if (result < 0)
        link_send_failure(0, err->message);
    else
        link_send(AGENT_DONE, 0, bytes_of(NULL, 0));
}

/* Returns whether any process is left. */
static bool reap(void)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        commands_reaped(pid, status);
    return pid == 0;
}

static void begin_shutdown(struct bytes request)
{
    uint32_t grace_ms = 0;
    bytes_take_u32(&request, &grace_ms);
    /* A process that waits for a frozen disk takes no signal. */
    volumes_thaw_all();
    stage = TERMINATING;
    stage_deadline = deadline_in(grace_ms);
    kill(-1, SIGTERM);
    commands_signal_terminals(SIGHUP);
    kill(-1, SIGCONT);
}

static void advance_shutdown(void)
{
    bool alone = !reap() && !commands_owe_exit();
    if (!alone && monotonic_ms() < stage_deadline)
        return;
    if (!alone && stage == TERMINATING) {
        stage = KILLING;
        stage_deadline = deadline_in(KILL_WAIT_MS);
        kill(-1, SIGKILL);
        return;
    }
    struct error err;
    stage = FROZEN;
    stage_deadline = NO_DEADLINE;
    answer(volumes_close(&err), &err);
}

static int set_up(struct bytes request, struct error *err)
{
    uint64_t networked = 0;
    bytes_take_uint(&request, 1, &networked);
    if (!in_container && (system_setup(err) < 0 || interfaces_setup(networked, err) < 0))
        return -1;
    if (groups_setup(err) < 0)
        return -1;
    return root_setup(request, err);
}

static int end_trial(struct error *err)
{
    stage = BARE;
    kill(-1, SIGKILL);
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;)
        commands_reaped(pid, status);
    return root_end_trial(err);
}

static int carry_out(const struct frame *request, struct error *err)
{
    switch (request->type) {
    case AGENT_SETUP:
        return set_up(request->payload, err);
    case AGENT_PRELOAD:
        return root_preload(request->payload, err);
    case AGENT_REFRESH:
        if (identity_refresh(request->payload, err) < 0)
            return -1;
        root_amend_trust();
        return 0;
    case AGENT_MOUNT:
        if (root_mount(request->payload, err) < 0)
            return -1;
        root_amend_trust();
        stage = SERVING;
        return 0;
    case AGENT_MOUNT_DRIVE:
        return volume_mount_drive(request->payload, err);
    case AGENT_FLUSH:
        return in_container ? 0 : volume_flush(request->payload, err);
    case AGENT_FREEZE:
        return in_container ? splices_interrupt(err) : volume_freeze(request->payload, err);
    case AGENT_THAW:
        splices_release();
        return in_container ? 0 : volume_thaw(request->payload, err);
    case AGENT_BEGIN_TRIAL:
        return root_begin_trial(err);
    case AGENT_END_TRIAL:
        return end_trial(err);
    case AGENT_PARK:
        /* Parking ties us to one vCPU, and a launcher made after that would inherit it. */
        if (stage == SERVING)
            commands_stock_up();
        root_park();
        return 0;
    default:
        return fail_internal(err, "unknown request %d", request->type);
    }
}

static void receive(struct frame_reader *link)
{
    ssize_t n = frame_fill(link, 0);
    if (n == 0 || (n < 0 && errno != ETIMEDOUT))
        link_await_host();
    warmup_release();
    struct frame frame;
    struct error err;
    while (frame_next(link, &frame) > 0) {
        if (frame.channel == 0 && frame.type == AGENT_SHUTDOWN)
            begin_shutdown(frame.payload);
        else if (frame.channel == 0 && frame.type == AGENT_WAKE)
            continue;
        else if (frame.channel == 0)
            answer(carry_out(&frame, &err), &err);
        else if (!ports_receive(&frame))
            commands_receive(&frame);
    }
}

static _Noreturn void serve(int link_fd, int signal_fd)
{
    enum {
        LINK,
        SIGNALS,
        PORTS,
        CPU_QUESTIONS,
        COMMANDS
    };
    static struct pollfd fds[COMMANDS + COMMANDS_POLL_MAX];
    struct frame_reader link = {.fd = link_fd, .payload_max = FRAME_PAYLOAD_MAX};
    for (;;) {
        link_flush();
        if (stage == SERVING)
            commands_prepare();
        fds[LINK] = (struct pollfd){link_fd, POLLIN, 0};
        fds[SIGNALS] = (struct pollfd){signal_fd, POLLIN, 0};
        fds[PORTS] = (struct pollfd){ports_fd(), POLLIN, 0};
        fds[CPU_QUESTIONS] = (struct pollfd){container_cpu_questions_fd(), POLLIN, 0};
        int64_t deadline = stage_deadline;
        size_t count = COMMANDS + commands_watch(fds + COMMANDS, &deadline);
        if (poll(fds, count, deadline_timeout(deadline)) < 0)
            continue;

        commands_serve(fds + COMMANDS);
        struct signalfd_siginfo signal;
        if (fds[SIGNALS].revents && read(signal_fd, &signal, sizeof signal) > 0)
            reap();
        if (fds[LINK].revents)
            receive(&link);
        if (fds[PORTS].revents)
            ports_serve();
        if (fds[CPU_QUESTIONS].revents)
            container_answer_cpu_question();
        if (stage == TERMINATING || stage == KILLING)
            advance_shutdown();
    }
}

/* Keeps the console for last words, and gives children /dev/null. */
static void leave_console(void)
{
    console = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
    auto_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd < 3; fd++)
        dup2(null, fd);
}

int main(int argc, char **argv)
{
    if (getpid() != 1)
        return tools_main(argv);
    container_detect(argv);
    umask(022);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    int signal_fd = signalfd(-1, &blocked, SFD_NONBLOCK | SFD_CLOEXEC);
    sigaddset(&blocked, SIGPIPE);
    if (signal_fd < 0 || sigprocmask(SIG_BLOCK, &blocked, NULL) < 0)
        give_up("cannot watch signals");

    struct error err;
    int link_fd = !in_container && system_boot(&err) < 0 ? -1 : link_open(&err);
    if (link_fd < 0)
        give_up(err.message);
    leave_console();
    serve(link_fd, signal_fd);
}
