/*
 * Linked into a test build of the program, with --wrap=jail_start. Before each jail is made for its
 * program, it is made from the same specification for probe.c. The probe has one descriptor more:
 * a connection to the test, whose socket lies beside this program, as does the probe.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/io.h"
#include "base/json.h"
#include "base/process.h"
#include "base/thread.h"
#include "jail/jail.h"
#include "probe.h"

pid_t __real_jail_start(const struct jail_spec *spec, struct error *err);
pid_t __wrap_jail_start(const struct jail_spec *spec, struct error *err);

/* Of two filters that both give an error, the later one decides. The jail's is the later. */
static int spread_net(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NET_MARK, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | NET_ERROR),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    /* Root can do without, and so leaves it for the jail to set. */
    if (geteuid() != 0)
        prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_LEN(code), code});
}

static int run_probe(void *context, struct error *err)
{
    const struct jail_spec *real = context;
    char folder[PATH_MAX], probe[PATH_MAX];
    *strrchr(must(realpath(SELF_EXECUTABLE, folder)), '/') = '\0';
    path_format(probe, "%s/probe", folder);
    auto_fd dir = open(folder, O_PATH | O_CLOEXEC);
    auto_fd test = unix_connect(dir, "test.sock");
    if (test < 0 || fcntl(test, F_SETFL, 0) < 0 || spread_net() < 0)
        return fail_internal(err, JAIL_FAILURE "prepare the probe: %m");

    struct jail_spec spec = *real;
    int fds[JAIL_FDS_MAX + 1], devices[JAIL_FDS_MAX];
    struct jail_served_file served[JAIL_FDS_MAX];
    auto_fd shared = -1;
    memcpy(fds, real->fds, real->fd_count * sizeof *fds);
    fds[spec.fd_count++] = test;
    for (size_t i = 0; i < real->served_count; i++) {
        served[i] = real->served[i];
        served[i].ret_device_fd = &devices[i];
    }
    spec.fds = fds;
    spec.served = served;
    spec.ret_shared_fd = real->ret_shared_fd ? &shared : NULL;
    spec.program = real->program ? probe : NULL;
    spec.argv = (char *[]){probe, "--serve", (char *)PATH("%zu", real->fd_count), NULL};
    pid_t pid = __real_jail_start(&spec, err);
    if (pid < 0)
        return -1;
    /* Nobody serves these files, and a look at one must not wait for that. */
    for (size_t i = 0; i < real->served_count; i++)
        fd_drop(&devices[i]);

    json_t *argv = json_array();
    for (char *const *word = real->argv; *word; word++)
        json_array_append_new(argv, json_string(*word));
    auto_json *greeting = JSON("{si si so}", "pid", pid, "link", (int)real->fd_count, "argv", argv);
    json_dumpfd(greeting, test, 0);
    dprintf(test, "\n");
    return process_wait(pid) == EXIT_INSTEAD ? fail_internal(err, JAIL_FAILURE "only probed") : 0;
}

pid_t __wrap_jail_start(const struct jail_spec *spec, struct error *err)
{
    /* Apart, since a thread keeps its filter. */
    if (!spec->container && thread_run_apart(run_probe, (void *)spec, err) < 0)
        return -1;
    return __real_jail_start(spec, err);
}
