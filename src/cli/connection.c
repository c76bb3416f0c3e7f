#include "cli/connection.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "config/service.h"
#include "config/settings.h"

#define POLL_MS 20
#define SERVICE_POLL_MS 250
/* systemd takes a moment to notice that a daemon has died. */
#define SERVICE_SILENCE_MS 10000
#define SERVICE_LOG "`journalctl -u sandlot`"
#define PATIENCE_BEFORE_NOTICE_MS 3000

const struct flag token_flags[] = {
    {"token", 0, "TOKEN", "use this token, not the login's or the home's"},
    {0},
};

const struct flag scope_flags[] = {
    {"project", 0, "PROJECT", "act in this project, not the token's own"},
    {"scope", 0, "TEAM", "never needed, since a project's name is unique on its server"},
    {"team", 0, "TEAM", "the same as --scope"},
    {0},
};

/* A new process, so that the daemon shows neither our arguments nor our memory. */
static int start_daemon(const struct home *home, struct error *err)
{
    struct settings settings;
    if (settings_load(home, &settings, err) < 0)
        return -1;
    if (!home->is_hosts && !getenv("SANDLOT_HOME") && service_is_set_up() && service_can_run())
        log_line("starting a daemon of your own; `man sandlot.service` says how to use the host's");
    auto_free char *program = realpath(SELF_EXECUTABLE, NULL);
    struct process_spec spec = {
        .path = program ? program : SELF_EXECUTABLE,
        .argv = (const char *[]){"sandlot", "serve", "--detach", NULL},
        .fds = (int[]){-1, -1, STDERR_FILENO},
        .fd_count = 3,
    };
    pid_t pid = process_start(&spec, err);
    if (pid < 0)
        return -1;
    return process_wait(pid) == 0 ? 0 : fail(err, 500, REPORTED_ERROR, "the daemon did not start");
}

static int await_service(const struct home *home, struct client *ret, struct error *err)
{
    int64_t notice_at = deadline_in(PATIENCE_BEFORE_NOTICE_MS), give_up_at = NO_DEADLINE;
    while (client_open_local(home, ret, err) < 0) {
        int state = service_ask_state(err);
        if (state < 0)
            return -1;
        if (state == SERVICE_STOPPED)
            return fail(err, 503, "unavailable",
                        "the service is stopped; `systemctl start sandlot` starts it");
        if (state == SERVICE_FAILED)
            return fail(err, 503, "unavailable", "the service failed; " SERVICE_LOG " says why");
        give_up_at = state == SERVICE_RUNNING ? MIN(give_up_at, deadline_in(SERVICE_SILENCE_MS))
                                              : NO_DEADLINE;
        if (monotonic_ms() >= give_up_at)
            return fail(err, 503, "unavailable", "the service runs, but does not serve %s",
                        home->state);
        if (monotonic_ms() >= notice_at) {
            log_line("waiting for the service, whose first start takes minutes; see " SERVICE_LOG);
            notice_at = NO_DEADLINE;
        }
        sleep_ms(SERVICE_POLL_MS);
    }
    return 0;
}

int connect_daemon(const struct home *home, struct client *ret, struct error *err)
{
    if (home->is_run_by_init)
        return await_service(home, ret, err);
    auto_fd turn = -1;
    int64_t notice_at = deadline_in(PATIENCE_BEFORE_NOTICE_MS);
    while (client_open_local(home, ret, err) < 0) {
        if (err->status != 503 || home_create(home, err) < 0)
            return -1;
        /* Of several verbs that find no daemon, one starts it. */
        if (turn < 0)
            turn = file_lock(PATH("%s/start.lock", home->state), false);
        if (turn < 0 && errno != EWOULDBLOCK)
            return fail_internal(err, "lock %s/start.lock: %m", home->state);
        if (turn >= 0 && !home_find_daemon(home, &(struct daemon_address){0}))
            return start_daemon(home, err) < 0 ? -1 : client_open_local(home, ret, err);

        if (monotonic_ms() >= notice_at) {
            log_line("waiting for the daemon, which is starting or ending");
            notice_at = NO_DEADLINE;
        }
        sleep_ms(POLL_MS);
    }
    return 0;
}

int open_login(const struct home *home, struct client *ret, struct error *err)
{
    const char *path = HOME_LOGIN(home);
    if (home->is_hosts && access(home->state, X_OK) < 0)
        return fail_input(err, "%s is root's; use sudo, or `sandlot login` in a home of your own",
                          home->state);
    if (access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    /* Never the local daemon instead, where the same name is another sandbox. */
    auto_json *login = json_read_file(path);
    if (client_open_remote(json_text_at(login, "url"), json_text_at(login, "ca"), ret, err) < 0 ||
        client_set_token(ret, json_text_at(login, "token"), err) < 0)
        return fail_internal(err, "cannot read %s; use `sandlot login` or `sandlot logout`", path);
    return 1;
}

int connect_with_token(const struct home *home, const struct args *args, const char *token_file,
                       struct client *ret, struct error *err)
{
    int logged_in = open_login(home, ret, err);
    if (logged_in < 0 || (!logged_in && connect_daemon(home, ret, err) < 0))
        return -1;
    ret->project = args_value(args, "project");
    const char *token = args_value(args, "token");
    if (token)
        return client_set_token(ret, token, err);
    return logged_in ? 0 : client_read_token(ret, token_file, err);
}

int connect_server(const struct home *home, const struct args *args, struct client *ret,
                   struct error *err)
{
    return connect_with_token(home, args, HOME_ADMIN_TOKEN(home), ret, err);
}
