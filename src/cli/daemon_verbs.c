/* Verbs that start, prepare for and end the local daemon. */
#include <poll.h>
#include <stdio.h>

#include "base/io.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cluster/identity.h"
#include "config/service.h"
#include "core/isolation.h"
#include "daemon/daemon.h"
#include "keeper/link.h"
#include "template/template.h"

#define SETTINGS_MAX 64
#define DRAIN_NOTICE_MS 15000

struct flag setting_flags[SETTINGS_MAX + 1];

void setting_flags_fill(void)
{
    static const char *const placeholders[] = {
        [SETTING_TEXT] = "TEXT", [SETTING_CHOICE] = "WORD",   [SETTING_NUMBER] = "N",
        [SETTING_SIZE] = "SIZE", [SETTING_DURATION] = "TIME",
    };
    static char help[SETTINGS_MAX][200];
    for (size_t i = 0; i < MIN(setting_count, SETTINGS_MAX); i++) {
        const struct setting *it = &setting_table[i];
        const char *choices = it->kind == SETTING_CHOICE ? PATH(": %s", it->allowed) : "";
        const char *fallback = *it->fallback ? PATH(" (%s)", it->fallback) : "";
        TEXT_COPY(help[i], PATH("%s%s%s", it->help, choices, fallback));
        setting_flags[i] = (struct flag){it->key, 0, placeholders[it->kind], help[i]};
    }
}

static int serve(const struct home *home, const struct args *args, struct error *err)
{
    if (home->is_run_by_init && !service_contains_us())
        return fail_input(err,
                          "systemd serves %s: use `systemctl start sandlot`, or another "
                          "SANDLOT_HOME",
                          home->state);
    service_notify_open();
    service_notify("STATUS=Starting; the first time, building the guest takes some minutes");
    struct settings settings;
    if (settings_load(home, &settings, err) < 0)
        return -1;
    for (size_t i = 0; i < setting_count; i++) {
        const char *value = args_value(args, setting_table[i].key);
        if (value && settings_set(&settings, setting_table[i].key, value, err) < 0)
            return fail_usage(err, "--%s", err->message);
    }
    int result = daemon_run(home, &settings, args_value(args, "detach"), err);
    /* Connection threads are still at work, so the libraries' exit handlers must not run. */
    if (result == 0)
        _exit(0);
    return result;
}

const struct verb verb_serve = {
    .name = "serve",
    .summary = "Run the daemon in the foreground",
    .details = "Each flag but --detach is also a key in $SANDLOT_HOME/sandlot.conf and a variable\n"
               "such as SANDLOT_POOL_SIZE. Ctrl-C and SIGTERM leave sandboxes running.\n",
    .flags = {setting_flags,
              (const struct flag[]){{"detach", 0, NULL, "go to the background once ready"}, {0}}},
    .local = true,
    .run = serve,
};

/* A keeper's socket goes when its session has been settled. */
static bool has_unsettled_sessions(const struct home *home)
{
    auto_strings ids = {0};
    dir_list(HOME_SESSIONS(home), &ids);
    for (size_t i = 0; i < ids.count; i++)
        if (file_exists(PATH("%s/" KEEPER_SOCKET, HOME_SESSION(home, ids.items[i]))))
            return true;
    return false;
}

static bool is_undrained_node(const struct home *home)
{
    return file_exists(HOME_NODE_ID(home)) && !file_exists(HOME_NODE_LEFT(home));
}

static int end_daemon(const struct home *home, pid_t pid, struct error *err)
{
    bool is_node = file_exists(HOME_NODE_ID(home));
    if (is_node)
        log_line("draining this node: its sandboxes stop, and what only it has is uploaded");
    auto_fd process = process_open(pid);
    if (process < 0 || process_signal(process, DAEMON_SHUTDOWN_SIGNAL) < 0)
        return fail_internal(err, "end the daemon, process %d: %m", pid);
    if (is_node && io_wait(process, POLLIN, deadline_in(DRAIN_NOTICE_MS)) < 0)
        log_line("still draining, which needs the database and the object store; `sandlot node ls` "
                 "on another node shows what is left");
    if (io_wait(process, POLLIN, NO_DEADLINE) < 0)
        return fail_internal(err, "wait for the daemon, process %d: %m", pid);
    if (is_undrained_node(home))
        return fail(err, 503, "unavailable",
                    "the daemon has ended without draining, and its log says why; keep this home, "
                    "which may have the only copy of some disks, and start the node again");
    return 0;
}

/* The units alone would save the sandboxes, but leave it to the next daemon to record that. */
static int shut_down_service(const struct home *home, struct error *err)
{
    struct daemon_address daemon;
    if (home_find_daemon(home, &daemon) && *daemon.url && end_daemon(home, daemon.pid, err) < 0)
        return -1;
    return service_stop(err);
}

static int shut_down(const struct home *home, const struct args *args, struct error *err)
{
    if (home->is_run_by_init)
        return shut_down_service(home, err);
    struct daemon_address daemon;
    if (!home_find_daemon(home, &daemon) && !has_unsettled_sessions(home)) {
        if (is_undrained_node(home))
            return fail(err, 409, "conflict",
                        "no daemon runs, and this node has not drained; start it first for that");
        return 0;
    }
    /* Sandboxes that outlived their daemon need a new one to stop them. */
    auto_client client = {0};
    if (connect_daemon(home, &client, err) < 0)
        return -1;
    return home_find_daemon(home, &daemon) ? end_daemon(home, daemon.pid, err) : 0;
}

const struct verb verb_shutdown = {
    .name = "shutdown",
    .summary = "Stop every sandbox, and then the daemon",
    .details = "Persistent sandboxes keep their files. A cluster's node stops only its own, and\n"
               "drains: it waits until the object store has all that only this node had.\n",
    .local = true,
    .run = shut_down,
};

static int open_host(const struct home *home, struct host *host, struct error *err)
{
    host->home = *home;
    return settings_load(home, &host->settings, err) < 0 ? -1 : host_open(host, err);
}

static int prepare(const struct home *home, const struct args *args, struct error *err)
{
    struct host host = {0};
    auto_blueprint blueprint = {0};
    if (open_host(home, &host, err) < 0)
        return -1;
    return host_prepare(&host, isolation_for(&host, NULL), &blueprint, err);
}

const struct verb verb_prepare = {
    .name = "prepare",
    .summary = "Build the guest kernel, default image and memory template now",
    .details = "The first sandbox does this otherwise. The results go to $SANDLOT_CACHE.\n",
    .local = true,
    .run = prepare,
};

static int time_boot(const struct home *home, const struct args *args, struct error *err)
{
    enum {
        PATIENCE_MS = 120000
    };
    struct host host = {0};
    auto_blueprint blueprint = {0};
    struct boot_report report;
    if (open_host(home, &host, err) < 0 ||
        host_prepare(&host, ISOLATION_MICROVM, &blueprint, err) < 0 ||
        template_trial_boot(home->cache, &blueprint.machine, PATIENCE_MS, &report, err) < 0)
        return -1;
    auto_strings argv = report.argv;
    double ms = (double)report.elapsed_ns / 1e6;
    auto_json *result = JSON("{sf s[]}", "milliseconds", ms, "argv");
    for (size_t i = 0; i < argv.count; i++)
        json_array_append_new(json_object_get(result, "argv"), json_string(argv.items[i]));
    if (args_value(args, "json"))
        print_json(result);
    else
        printf("%s booted a default machine to its agent in %.0f ms\n", host.choice.engine->name,
               ms);
    return 0;
}

const struct verb verb_time_boot = {
    .name = "time-boot",
    .summary = "Time one cold boot, which is what templates and the pool save",
    .flags = {json_flags},
    .local = true,
    .run = time_boot,
};
