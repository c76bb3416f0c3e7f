#include "daemon/daemon.h"

#include <execinfo.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backup/moment.h"
#include "backup/staging.h"
#include "base/io.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "config/service.h"
#include "core/isolation.h"
#include "daemon/connections.h"
#include "engine/container.h"
#include "ingress/ingress.h"
#include "node/drain.h"
#include "node/startup.h"

#define LOG_MAX (16 * MIB)
#define CRASH_FRAMES 32
#define CRASH_SECONDS 5

static void tell_of_emulation_once(const struct host *host)
{
    const char *marker = PATH("%s/told-of-emulation", host->home.state);
    if (host->engine && host->engine->emulated && !file_exists(marker)) {
        log_line("%s; `sandlot doctor` says more", emulation_notice);
        file_replace(marker, bytes_of_text(""), 0600);
    }
}

static int leave_terminal(const struct home *home, struct error *err)
{
    const char *path = HOME_LOG(home);
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > LOG_MAX)
        rename(path, PATH("%s.old", path));
    auto_fd log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    auto_fd null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (log < 0 || null < 0 || setsid() < 0 || dup2(null, STDIN_FILENO) < 0 ||
        dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
        return fail_internal(err, "detach, with output in %s: %m", path);
    return 0;
}

/* Threads that were started earlier do not block these signals, so a handler passes them on. */
static int signal_pipe[2];

static void pass_signal(int signal)
{
    int saved = errno;
    if (write(signal_pipe[1], &signal, sizeof signal) < 0)
        _exit(128 + signal);
    errno = saved;
}

static int catch_signals(struct error *err)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP, DAEMON_SHUTDOWN_SIGNAL};
    if (pipe2(signal_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_internal(err, "create a pipe: %m");
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        sigaction(signals[i],
                  &(struct sigaction){.sa_handler = pass_signal, .sa_flags = SA_RESTART}, NULL);
    return 0;
}

/* Not with log_line, which allocates: the heap may be what is broken. */
static void log_crash(int signal)
{
    char line[64];
    void *frames[CRASH_FRAMES];
    /* The unwinder may need a lock that this thread holds. */
    alarm(CRASH_SECONDS);
    stpcpy(stpcpy(stpcpy(line, "sandlot: the daemon crashed with SIG"), sigabbrev_np(signal)),
           "\n");
    if (write(STDERR_FILENO, line, strlen(line)) > 0)
        backtrace_symbols_fd(frames, backtrace(frames, CRASH_FRAMES), STDERR_FILENO);
    raise(signal);
}

static void catch_crashes(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
    /* The first call loads the unwinder, which a handler cannot safely do. */
    backtrace(&(void *){0}, 1);
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        sigaction(signals[i],
                  &(struct sigaction){.sa_handler = log_crash, .sa_flags = SA_RESETHAND}, NULL);
}

/* On a terminal, SIGHUP says that it has closed. nohup says not to mind that. */
static bool minds_terminal(void)
{
    struct sigaction inherited;
    auto_fd terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return terminal >= 0 && sigaction(SIGHUP, NULL, &inherited) == 0 &&
           inherited.sa_handler != SIG_IGN;
}

/* No signal has this number. It comes through the same pipe, when a shutdown's drain is over. */
#define DRAIN_OVER 0

static void *drain(void *core)
{
    struct error err;
    if (drain_to_leave(core, &err) < 0)
        log_line("this node has not drained, and keeps the rest in its home: %s", err.message);
    pass_signal(DRAIN_OVER);
    return NULL;
}

/* A node answers requests while it drains, since streams and other nodes' calls pass through it. */
static bool begin_drain(struct core *core)
{
    static bool has_begun;
    if (in_cluster(core) && !has_begun)
        has_begun = thread_start(drain, core, NULL) == 0;
    return has_begun;
}

/* Returns the signal that ended it. */
static int accept_until_signal(struct core *core, const struct listeners *listeners,
                               bool ends_on_hangup)
{
    struct pollfd fds[1 + LISTENERS_MAX] = {{signal_pipe[0], POLLIN, 0}};
    for (size_t i = 0; i < listeners->count; i++)
        fds[1 + i] = (struct pollfd){listeners->all[i].fd, POLLIN, 0};
    for (int signal;;) {
        poll(fds, 1 + listeners->count, -1);
        if (fds[0].revents && read(signal_pipe[0], &signal, sizeof signal) > 0) {
            if (signal == SIGHUP && !ends_on_hangup)
                certificates_reload();
            else if (signal != DAEMON_SHUTDOWN_SIGNAL || !begin_drain(core))
                return signal == DRAIN_OVER ? DAEMON_SHUTDOWN_SIGNAL : signal;
        }
        for (size_t i = 0; i < listeners->count; i++)
            if (fds[1 + i].revents)
                connection_accept(core, &listeners->all[i]);
    }
}

static void log_engine(const struct engine_choice *choice)
{
    log_line("engine %s: %s", choice->engine->name, choice->reason);
    if (*choice->why_not_firecracker)
        log_line("not Firecracker: %s", choice->why_not_firecracker);
    if (choice->lacks_own_filters)
        log_line("%s", unfiltered_notice);
}

static void log_start(const struct host *host, const char *url)
{
    log_use_timestamps();
    log_line("sandlot " SANDLOT_VERSION " is listening on %s", url);
    if (isolation_for(host, NULL) == ISOLATION_CONTAINER)
        log_line("isolation container: %s", container_notice);
    if (host->engine)
        log_engine(&host->choice);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        if (!*host->cgroup.dirs[i])
            log_line("no %s cgroup limits the VMMs; `sandlot doctor` says how to get one",
                     cgroup_controller_names[i]);
    if (geteuid() != 0)
        log_line("not running as root, so the VMMs share this user's id");
}

/* Of a backup or a restore that was cut off. */
static int clear_leftovers(const struct home *home, struct error *err)
{
    moments_sweep(home);
    bool had_settings = file_exists(HOME_CONFIG(home));
    int restored = staging_recover(home, err);
    if (restored > 0 && !had_settings && file_exists(HOME_CONFIG(home)))
        return fail_internal(err, "a restore that was cut off is now complete, and has brought "
                                  "settings; start the daemon again");
    return MIN(restored, 0);
}

/* Closes `*ready_fd`, unless that is -1, once the API answers. */
static int serve(const struct home *home, const struct settings *settings, int *ready_fd,
                 struct error *err)
{
    /* Connection threads use it until the process ends. */
    static struct core core;
    core.host.home = *home;
    core.host.settings = *settings;
    core.port_unpublished = ingress_unpublish;
    bool ends_on_hangup = *ready_fd < 0 && minds_terminal();
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    catch_crashes();
    process_raise_file_limit();
    if (settings_check(settings, err) < 0 || home_create(home, err) < 0)
        return -1;

    int lock = home_lock_daemon(home, err);
    CLEANUP(listeners_close) struct listeners listeners = LISTENERS_INIT;
    if (lock < 0 || clear_leftovers(home, err) < 0 || listeners_open(&core, &listeners, err) < 0 ||
        node_open(&core, err) < 0)
        return -1;
    const char *url = core.url;
    tell_of_emulation_once(&core.host);
    if (chdir("/") < 0 || catch_signals(err) < 0 ||
        (*ready_fd >= 0 && leave_terminal(home, err) < 0) || certificates_watch(err) < 0 ||
        home_announce_url(lock, url, err) < 0) {
        node_close(&core, false);
        return -1;
    }
    log_start(&core.host, url);
    service_notify(PATH("READY=1\nSTATUS=Listening on %s", url));
    if (*ready_fd >= 0)
        io_write_all(*ready_fd, bytes_of(&(struct error){0}, sizeof(struct error)), NO_DEADLINE);
    fd_drop(ready_fd);

    int signal = accept_until_signal(&core, &listeners, ends_on_hangup);
    home_announce_url(lock, "", err);
    listeners_close(&listeners);
    node_close(&core, signal == DAEMON_SHUTDOWN_SIGNAL);
    /* A backup that is waiting for its client ends with the process. */
    moments_sweep(home);
    log_line("exiting");
    return 0;
}

int daemon_run(const struct home *home, const struct settings *settings, bool detach,
               struct error *err)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    /* Threads may still be hashing when the daemon exits. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    if (!detach)
        return serve(home, settings, &theirs, err);

    pid_t pid = io_socket_pair(&ours, &theirs) < 0 ? -1 : fork();
    if (pid < 0)
        return fail_internal(err, "start the daemon: %m");
    if (pid == 0) {
        /* The caller may have left pipes open, and be waiting for them to close. */
        int ready_fd = dup3(theirs, theirs == 3 ? 4 : 3, O_CLOEXEC);
        if (theirs == 3)
            close(theirs);
        close_range((unsigned)ready_fd + 1, ~0U, 0);
        if (serve(home, settings, &ready_fd, err) < 0)
            io_write_all(ready_fd, bytes_of(err, sizeof *err), NO_DEADLINE);
        _exit(ready_fd < 0 ? 0 : 1);
    }
    fd_drop(&theirs);

    /* The child answers with an error, whose status is 0 if there was none. */
    if (io_wait(ours, POLLIN, NO_DEADLINE) < 0 || read(ours, err, sizeof *err) != sizeof *err)
        return fail_internal(err, "the daemon ended while starting, with code %d",
                             process_wait(pid));
    if (err->status != 0)
        process_wait(pid);
    return err->status == 0 ? 0 : -1;
}
