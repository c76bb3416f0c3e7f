/* Says what this host can do for Sandlot, and how to mend what it cannot. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/doctor.h"
#include "cli/output.h"
#include "cli/verbs.h"
#include "core/disk_level.h"
#include "core/isolation.h"
#include "http/tcp.h"
#include "image/assets.h"
#include "net/proxy.h"
#include "net/segment.h"

#define PROXY_PATIENCE_MS 5000

static const char *const verdict_names[] = {"ok", "warning", "problem"};

void doctor_note(json_t *checks, const char *name, enum verdict verdict, const char *finding,
                 const char *remedy)
{
    json_t *check = JSON("{ss ss}", "name", name, "status", verdict_names[verdict]);
    json_put_text(check, "finding", finding);
    if (verdict != GOOD)
        json_put_text(check, "remedy", remedy);
    json_array_append_new(checks, check);
}

static void check_programs(json_t *checks)
{
    static const char *const needs[][2] = {
        {"mke2fs", "e2fsprogs"},      {"debugfs", "e2fsprogs"},
        {"mmdebstrap", "mmdebstrap"}, {"tar2sqfs", "squashfs-tools-ng"},
        {"depmod", "kmod"},           {"zstd", "zstd"},
        {"xz", "xz-utils"},           {"newuidmap", "uidmap"},
    };
    auto_buf programs = {0};
    auto_buf packages = {0};
    char path[PATH_MAX];
    for (size_t i = 0; i < ARRAY_LEN(needs); i++) {
        if (process_find(needs[i][0], path) || (text_equal(needs[i][1], "uidmap") && !geteuid()))
            continue;
        buf_printf(&programs, " %s", needs[i][0]);
        buf_printf(&packages, " %s", needs[i][1]);
    }
    if (programs.len == 0)
        doctor_note(checks, "programs", GOOD, "all that builds guests is installed", NULL);
    else
        doctor_note(checks, "programs", BROKEN, PATH("missing:%s", programs.data),
                    PATH("install Debian's packages%s, or their equivalents", packages.data));
}

static const char *jail_remedy(void)
{
    int64_t restricted = 0;
    file_read_number("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "", &restricted);
    if (geteuid() == 0)
        return "root needs CAP_SYS_ADMIN and Linux 5.12 or later; a container must be privileged";
    if (restricted)
        return "AppArmor keeps user namespaces from this program: run Sandlot as root, or give it "
               "the profile in docs/security.md";
    return "allow user namespaces (sysctl user.max_user_namespaces), or run Sandlot as root";
}

/* Really starts QEMU in a jail, and has it print its version. */
static bool check_jail(const struct settings *settings, struct program *qemu, json_t *checks)
{
    struct error err;
    if (jail_try((char *[]){qemu->path, "--version", NULL}, (uid_t)settings->jail_uid_base, &err)) {
        doctor_note(checks, "jail", BROKEN, err.message, jail_remedy());
        return false;
    }
    if (geteuid() == 0)
        doctor_note(checks, "jail", GOOD, "namespaces, seccomp, and a user id for each VMM", NULL);
    else
        doctor_note(checks, "jail", WEAK, "namespaces and seccomp, but every VMM has your user id",
                    "run Sandlot as root to give each its own");
    return true;
}

static const char *kvm_remedy(void)
{
    if (!file_exists("/dev/kvm"))
        return "enable virtualisation in the firmware, or choose a host with nested virtualisation";
    if (access("/dev/kvm", R_OK | W_OK) < 0)
        return "add yourself to the group that owns /dev/kvm, and log in again";
    return "use a host with working KVM; `sandlot doctor --probe` tries this one again";
}

static const char how_to_install_firecracker[] =
    "where KVM works, take " FIRECRACKER_VERSIONS " from "
    "https://github.com/firecracker-microvm/firecracker/releases, and install the archive's "
    "firecracker-v*-x86_64 as /usr/local/bin/firecracker";

static const char *firecracker_remedy(const struct settings *settings)
{
    struct program program;
    struct stat status;
    if (program_find_firecracker(settings->firecracker, &program, &(struct error){0}) < 0)
        return how_to_install_firecracker;
    if (geteuid() == 0 && stat(program.path, &status) == 0 && !(status.st_mode & S_IXOTH))
        return "let all users run it, since the jail runs it under another user id";
    if (access("/dev/fuse", R_OK | W_OK) < 0)
        return "load the fuse module, and let this user open /dev/fuse, whose usual mode is 0666";
    return kvm_remedy();
}

static void check_firecracker(const struct host *host, json_t *checks)
{
    const struct engine_choice *choice = &host->choice;
    const struct program *program = &choice->firecracker;
    if (*choice->why_not_firecracker)
        doctor_note(checks, "firecracker", WEAK, PATH("not used: %s", choice->why_not_firecracker),
                    firecracker_remedy(&host->settings));
    else if (choice->lacks_own_filters)
        doctor_note(checks, "firecracker", WEAK, unfiltered_notice, how_to_install_firecracker);
    else if (choice->engine == &engine_firecracker)
        doctor_note(
            checks, "firecracker", GOOD,
            PATH("%s, version %s, with its own seccomp filters", program->path, program->version),
            NULL);
}

static void check_engine(struct host *host, json_t *checks)
{
    struct error err;
    struct program qemu;
    /* A server of containers still needs microVMs, but only for `diff` and `image commit`. */
    bool is_default = isolation_for(host, NULL) == ISOLATION_MICROVM;
    if (program_find_qemu(host->settings.qemu, &qemu, &err) < 0) {
        doctor_note(checks, "qemu", is_default ? BROKEN : WEAK, err.message,
                    "install QEMU 7.2 or later for x86-64");
        return;
    }
    doctor_note(checks, "qemu", GOOD, PATH("%s, version %s", qemu.path, qemu.version), NULL);
    if (!check_jail(&host->settings, &qemu, checks))
        return;
    if (host_choose_engine(host, &err) < 0) {
        bool wants_firecracker = engine_named(host->settings.engine) == &engine_firecracker;
        doctor_note(checks, "engine", is_default ? BROKEN : WEAK, err.message,
                    wants_firecracker ? firecracker_remedy(&host->settings) : kvm_remedy());
        return;
    }
    const struct engine *engine = host->choice.engine;
    doctor_note(checks, "engine", engine->emulated ? WEAK : GOOD,
                PATH("%s, since %s", engine->name, host->choice.reason), kvm_remedy());
    if (engine->emulated && is_default)
        doctor_note(checks, "speed", WEAK, emulation_notice,
                    "only KVM gives both a kernel of their own and native speed");
    check_firecracker(host, checks);
}

static void check_limits(const struct settings *settings, json_t *checks)
{
    static const char *const guards[CGROUP_CONTROLLERS] = {
        "each machine's memory, and all sandboxes' together", "each machine's CPU time",
        "each machine's threads"};
    doctor_note(checks, "limits", GOOD,
                "vCPUs, guest memory, disk size and timeout hold on any host", NULL);
    struct cgroup parent;
    cgroup_find(settings->cgroup_parent, &parent);
    const char *remedy =
        parent.unified
            ? "give the daemon a cgroup: `systemd-run --scope -p Delegate=yes sandlot serve` "
              "(with --user unless root), or set cgroup-parent to an empty one"
            : "run Sandlot as root, or set cgroup-parent to a cgroup that you own";
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const char *name = PATH("cgroup %s", cgroup_controller_names[i]);
        if (*parent.dirs[i])
            doctor_note(checks, name, GOOD,
                        PATH("limits %s, beneath %s", guards[i], parent.dirs[i]), NULL);
        else
            doctor_note(checks, name, WEAK, PATH("no cgroup limits %s", guards[i]), remedy);
    }
}

static const char *network_remedy(void)
{
    if (!file_exists("/dev/net/tun"))
        return "load the tun module; a container needs --device /dev/net/tun";
    if (access("/dev/net/tun", R_OK | W_OK) < 0)
        return "let this user open /dev/net/tun, whose usual mode is 0666";
    return "load the modules nf_tables and nft_tproxy, and allow user and network namespaces";
}

static void check_network(json_t *checks)
{
    struct error err;
    if (net_probe(&err) < 0)
        doctor_note(checks, "network", WEAK, PATH("sandboxes get none: %s", err.message),
                    network_remedy());
    else
        doctor_note(checks, "network", GOOD,
                    "each sandbox gets an interface, behind its own firewall", NULL);
}

/* Asks it for no tunnel, since there is no destination that it must allow. */
static void check_proxy(const struct settings *settings, json_t *checks)
{
    struct error err;
    auto_proxy proxy = {0};
    if (proxy_parse(settings->upstream_proxy, settings->upstream_proxy_exceptions, &proxy, &err) <
        0) {
        doctor_note(checks, "proxy", BROKEN, err.message, "correct the setting");
        return;
    }
    if (!proxy_is_set(&proxy))
        return;
    auto_fd fd = tcp_dial(proxy.url.address, deadline_in(PROXY_PATIENCE_MS), &err);
    doctor_note(checks, "proxy", fd < 0 ? WEAK : GOOD,
                fd < 0 ? err.message : PATH("%s accepts connections", proxy.url.address),
                "check upstream-proxy; until it answers, only its exceptions can be reached");
}

/* A daemon's word comes first, since its settings may be flags or variables that we lack. */
static void check_disk(const struct host *host, const json_t *reported, json_t *checks)
{
    struct disk_level disk = disk_level_read(host);
    if (reported) {
        disk.reserve = json_int_at(reported, "reserveBytes");
        disk.is_low = json_bool_at(reported, "low");
    }
    const char *finding =
        PATH("%s, with %.1f GB free", host->home.state, (double)disk.free / (double)GIB);
    if (disk.free < disk.reserve)
        doctor_note(checks, "home", BROKEN, finding,
                    "free some disk, or lower disk-reserve; no sandbox starts below it");
    else if (disk.is_low)
        doctor_note(checks, "home", WEAK,
                    PATH("%s, which is low; below %.1f GB no sandbox starts", finding,
                         (double)disk.reserve / (double)GIB),
                    "free some disk: `sandlot df` shows what takes it, and `sandlot gc` removes "
                    "what nothing needs");
    else
        doctor_note(checks, "home", GOOD, finding, NULL);
}

static void check_state(const struct host *host, json_t *checks)
{
    const struct home *home = &host->home;
    auto_client client = {0};
    struct error err;
    bool is_idle = client_open_local(home, &client, &err) < 0 && err.status == 503;
    auto_json *status =
        !is_idle && *client.url && client_read_token(&client, HOME_ADMIN_TOKEN(home), &err) == 0
            ? client_call(&client, "GET", "/sandlot/v1/status", NULL, &err)
            : NULL;
    check_disk(host, json_object_get(status, "disk"), checks);
    doctor_note(checks, "cache", asset_kernel_is_cached(home) ? GOOD : WEAK, home->cache,
                "it is empty: `sandlot prepare` fills it, as the first sandbox would");

    if (is_idle && home->is_run_by_init)
        doctor_note(checks, "daemon", BROKEN, "the service is stopped, or still starting",
                    "see `systemctl status sandlot`");
    else if (is_idle)
        doctor_note(checks, "daemon", GOOD, "not running; one starts when it is needed", NULL);
    else if (status)
        doctor_note(checks, "daemon", GOOD,
                    PATH("version %s at %s, on %s", json_text_at(status, "version"), client.url,
                         json_text_at(status, "engine")),
                    NULL);
    else
        doctor_note(
            checks, "daemon", BROKEN, err.message,
            PATH("see %s", home->is_run_by_init ? "`journalctl -u sandlot`" : HOME_LOG(home)));
    if (status)
        doctor_check_sandboxes(&client, checks);
    if (json_object_get(status, "node"))
        doctor_check_nodes(&client, checks);
}

static void print_checks(const json_t *checks)
{
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        const char *remedy = json_text_at(check, "remedy");
        printf("%-8s %-14s %s\n", json_text_at(check, "status"), json_text_at(check, "name"),
               json_text_at(check, "finding"));
        /* Several findings in a row may have one remedy. */
        if (*remedy && !text_equal(remedy, json_text_at(json_array_get(checks, i + 1), "remedy")))
            printf("%-23s -> %s\n", "", remedy);
    }
}

static int doctor(const struct home *home, const struct args *args, struct error *err)
{
    struct host host = {.home = *home};
    if (settings_load(home, &host.settings, err) < 0 || home_create(home, err) < 0)
        return -1;
    if (args_value(args, "probe"))
        probe_forget(home);
    auto_json *checks = json_array();
    check_programs(checks);
    doctor_check_isolation(&host, checks);
    check_engine(&host, checks);
    check_limits(&host.settings, checks);
    check_network(checks);
    check_proxy(&host.settings, checks);
    doctor_check_services(&host, checks);
    check_state(&host, checks);

    bool works = true;
    for (size_t i = 0; i < json_array_size(checks); i++)
        works &=
            !text_equal(json_text_at(json_array_get(checks, i), "status"), verdict_names[BROKEN]);
    auto_json *report =
        JSON("{sb ss ss? sO}", "ok", works, "isolation", host.settings.isolation, "engine",
             host.choice.engine ? host.choice.engine->name : NULL, "checks", checks);
    if (args_value(args, "json"))
        print_json(report);
    else
        print_checks(checks);
    return works ? 0 : 1;
}

const struct verb verb_doctor = {
    .name = "doctor",
    .summary = "Say which engine, limits and network this host has, and how to mend what it lacks",
    .details = "Exits with 1 if sandboxes cannot run.\n",
    .flags = {(const struct flag[]){{"probe", 0, NULL, "try KVM again, whatever was found before"},
                                    {0}},
              json_flags},
    .local = true,
    .run = doctor,
};
