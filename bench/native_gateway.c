/*
 * native-gateway SANDLOT NETWORK_JSON COMMAND...
 *
 * Runs the command where a guest would be: behind a real gateway in its jail, with the keeper's
 * code to dial for it. Only the machine is left out, so that emulation hides nothing. Needs root,
 * at least in a user namespace. The network log goes to the working directory.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "egress/egress.h"
#include "keeper/link.h"
#include "wire/network.h"

#define UID_BASE 1879048192

static const char set_up_and_run[] =
    "ip link set lo up && ip link set eth0 up && ip address add " NETWORK_GUEST_TEXT
    "/30 dev eth0 && ip route add default via " NETWORK_GATEWAY_TEXT " && file=$(mktemp) &&"
    " echo nameserver " NETWORK_GATEWAY_TEXT " >$file && chmod 644 $file &&"
    " mount --bind $file /etc/resolv.conf && rm $file && exec \"$@\"";

static _Noreturn void become_guest(int link, char **command)
{
    auto_strings argv = {0};
    const char *const shell[] = {"sh", "-c", set_up_and_run, "sh"};
    for (size_t i = 0; i < ARRAY_LEN(shell); i++)
        strings_add(&argv, shell[i]);
    while (*command)
        strings_add(&argv, *command++);
    auto_buf go = {0};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 &&
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 && write(link, "", 1) == 1 &&
        io_read_some(link, &go, 1, NO_DEADLINE) == 1)
        execvp("sh", argv.items);
    perror("native-gateway");
    _exit(1);
}

static int run(char **argv, struct error *err)
{
    auto_json *network = json_read_file(argv[2]);
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (!network)
        return fail_input(err, "%s is no JSON object", argv[2]);
    process_raise_file_limit();
    pid_t guest = io_socket_pair(&ours, &theirs) < 0 ? -1 : fork();
    if (guest == 0)
        become_guest(theirs, argv + 3);
    fd_drop(&theirs);
    auto_buf ready = {0};
    if (guest < 0 || io_read_some(ours, &ready, 1, NO_DEADLINE) != 1)
        return fail_internal(err, "cannot make the guest's namespace");

    signal(SIGPIPE, SIG_IGN);
    auto_fd namespace = open(PATH("/proc/%d/ns/net", guest), O_RDONLY | O_CLOEXEC);
    if (namespace < 0)
        return fail_internal(err, "open the guest's namespace: %m");
    auto_segment segment = segment_new(namespace, err);
    struct egress_spec spec = {
        .program = argv[1],
        .segment = segment,
        .parent_cgroup = &(struct cgroup){0},
        .name = "",
        .uid_base = UID_BASE,
        .log_path = KEEPER_NETWORK_LOG,
        .used_path = KEEPER_NETWORK_USED,
    };
    struct egress *egress = segment ? egress_start(&spec, err) : NULL;
    bool runs = egress && egress_configure(egress, network, err) == 0 && write(ours, "", 1) == 1;
    int code = runs ? process_wait(guest) : -1;
    egress_stop(egress);
    return code;
}

int main(int argc, char **argv)
{
    struct error err = {.message = "usage: native-gateway SANDLOT NETWORK_JSON COMMAND..."};
    int code = argc < 4 ? -1 : run(argv, &err);
    if (code < 0)
        fprintf(stderr, "native-gateway: %s\n", err.message);
    return code < 0 ? 1 : code;
}
