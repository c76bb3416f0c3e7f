#include "jail/jail.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "jail/plan.h"

#define TOOL_THREADS 512
#define TOOL_NICENESS 5
/* Each may be a pipe, whose memory no other limit counts. */
#define TOOL_FILES 1024
/* For its libraries, and for what the allocator reserves and does not use. */
#define TOOL_SPARE_ADDRESSES (512 * MIB)
/* As under its own jailer. It makes the kernel allocate a table for all that it may open. */
#define FIRECRACKER_FILES 2048
#define NOBODY 65534

struct report {
    int cause;
    char step[200];
    int *ret_fd; /* if this is no failure, but comes with a descriptor */
};

void plan_check(const struct plan *plan, long result, const char *step)
{
    if (result >= 0)
        return;
    struct report report = {.cause = errno};
    TEXT_COPY(report.step, step);
    _exit(write(plan->report_fd, &report, sizeof report) < 0 ? 126 : 127);
}

void plan_hand_over(const struct plan *plan, int fd, int *ret)
{
    struct report report = {.ret_fd = ret};
    plan_check(plan, io_send_fd(plan->report_fd, bytes_of(&report, sizeof report), fd, NO_DEADLINE),
               "hand over a descriptor");
}

static void join_cgroups(const struct plan *plan)
{
    const struct cgroup *cgroup = plan->spec->cgroup;
    /* Moving one's own thread avoids a kernel-wide lock that costs many milliseconds. */
    for (int i = 0; !cgroup->unified && i < CGROUP_CONTROLLERS; i++)
        if (*cgroup->dirs[i])
            plan_check(plan, file_set(PATH("%s/tasks", cgroup->dirs[i]), "0"), "join the cgroup");
    plan_check(plan, syscall(SYS_unshare, CLONE_NEWCGROUP), "hide the cgroups");
    /* A container's agent leaves the highest score to its commands. */
    const char *score = plan->spec->container ? "900" : "1000";
    plan_check(plan, file_set("/proc/self/oom_score_adj", score), "volunteer for the OOM killer");
}

static void map_own_ids(const struct plan *plan)
{
    plan_check(plan, file_set("/proc/self/setgroups", "deny"), "set up a user namespace");
    plan_check(plan, file_set("/proc/self/uid_map", plan->uid_map), "set up a user namespace");
    plan_check(plan, file_set("/proc/self/gid_map", plan->gid_map), "set up a user namespace");
}

/* Returns a copy that is out of the way of those which the program gets. */
static int set_aside(const struct plan *plan, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, (int)plan->spec->fd_count);
    plan_check(plan, copy, "pass descriptors");
    return copy;
}

static void arrange_fds(struct plan *plan)
{
    int count = (int)plan->spec->fd_count, moved[JAIL_FDS_MAX];
    plan->report_fd = set_aside(plan, plan->report_fd);
    if (plan->spec->program)
        plan->program_fd = set_aside(plan, plan->program_fd);
    for (int i = 0; i < count; i++)
        moved[i] = set_aside(plan, plan->spec->fds[i]);
    for (int i = 0; i < count; i++)
        plan_check(plan, dup2(moved[i], i), "pass descriptors");
    plan_check(plan, close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC),
               "close other descriptors");
}

static void lower_limit(const struct plan *plan, int resource, int64_t value)
{
    struct rlimit limit = {0};
    plan_check(plan, getrlimit(resource, &limit), "set limits");
    limit.rlim_cur = MIN(limit.rlim_cur, (rlim_t)value);
    plan_check(plan, setrlimit(resource, &limit), "set limits");
}

/* Soft ones, so that the parent can raise them. The filter keeps the child from that. */
static void set_limits(const struct plan *plan)
{
    lower_limit(plan, RLIMIT_FSIZE, plan->spec->file_size_max);
    lower_limit(plan, RLIMIT_CORE, 0);
    if (plan->spec->role == JAIL_FIRECRACKER)
        lower_limit(plan, RLIMIT_NOFILE, FIRECRACKER_FILES);
    if (plan->spec->role != JAIL_TOOL)
        return;
    lower_limit(plan, RLIMIT_DATA, plan->spec->memory_max);
    /* That one leaves out shared memory, stacks, and what was written and then made read-only. */
    lower_limit(plan, RLIMIT_AS, plan->spec->memory_max + TOOL_SPARE_ADDRESSES);
    lower_limit(plan, RLIMIT_NOFILE, TOOL_FILES);
    if (plan->privileged)
        lower_limit(plan, RLIMIT_NPROC, TOOL_THREADS);
    setpriority(PRIO_PROCESS, 0, TOOL_NICENESS);
}

static void drop_privileges(const struct plan *plan)
{
    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        plan_check(plan, prctl(PR_CAPBSET_DROP, capability), "drop capabilities");
    if (plan->privileged) {
        const char *step = "take a user id from jail-uid-base";
        plan_check(plan, prctl(PR_SET_KEEPCAPS, 1L), step);
        plan_check(plan, syscall(SYS_setgroups, 0, NULL), step);
        plan_check(plan, syscall(SYS_setresgid, plan->uid, plan->uid, plan->uid), step);
        plan_check(plan, syscall(SYS_setresuid, plan->uid, plan->uid, plan->uid), step);
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = {0};
    /* Root may have built the program for itself alone. The exec takes this one away too. */
    if (plan->privileged && plan->spec->program)
        kept->effective = kept->permitted = CAP_TO_MASK(CAP_DAC_OVERRIDE);
    plan_check(plan, syscall(SYS_capset, &header, kept), "drop capabilities");
    plan_check(plan, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forbid new privileges");
}

static void follow_parent(const struct plan *plan)
{
    /* After the change of ids, which clears it. A closed report socket means that we are late. */
    plan_check(plan, prctl(PR_SET_PDEATHSIG, SIGKILL), "follow the parent");
    if (poll(&(struct pollfd){.fd = plan->report_fd}, 1, 0) != 0)
        _exit(127);
}

static void confine_program(struct plan *plan)
{
    bool serves_host = plan->spec->role == JAIL_BLOCK_SERVER;
    plan_enter_root(plan);
    arrange_fds(plan);
    set_limits(plan);
    /* A host that is short of memory waits for it, so it must not wait for that memory in turn. */
    if (serves_host)
        prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
    drop_privileges(plan);
    if (!serves_host)
        follow_parent(plan);
    plan_check(plan, prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &plan->filter),
               "install the filter");
}

static void confine_container(struct plan *plan)
{
    plan_enter_container_root(plan);
    plan_become_guest_root(plan);
    arrange_fds(plan);
    plan_confine_guest_root(plan);
    follow_parent(plan);
}

/* See JAIL_QUIT_SIGNAL. A container's agent is spared as the first of its namespace. */
static void set_signal_mask(const struct plan *plan)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    if (!plan->spec->container) {
        sigaddset(&blocked, SIGTERM);
        sigaddset(&blocked, SIGHUP);
    }
    plan_check(plan, sigprocmask(SIG_SETMASK, &blocked, NULL), "set the signal mask");
}

static _Noreturn void become_prisoner(struct plan *plan)
{
    set_signal_mask(plan);
    plan_check(plan, setsid(), "leave the terminal");
    if (!plan->privileged)
        map_own_ids(plan);
    join_cgroups(plan);
    (plan->spec->container ? confine_container : confine_program)(plan);
    char *const *argv = plan->spec->argv, *env[] = {NULL};
    plan_check(plan,
               plan->spec->program ? execveat(plan->program_fd, "", argv, env, AT_EMPTY_PATH)
                                   : execve(argv[0], argv, env),
               argv[0]);
    _exit(127);
}

static pid_t clone_into_namespaces(const struct plan *plan)
{
    const struct jail_spec *spec = plan->spec;
    uint64_t flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                     (spec->container ? 0 : CLONE_NEWNET) | (plan->privileged ? 0 : CLONE_NEWUSER);
    const char *tree = spec->container ? spec->cgroup->tree : "";
    for (int i = 0; spec->cgroup->unified && !*tree && i < CGROUP_CONTROLLERS; i++)
        tree = spec->cgroup->dirs[i];
    if (!*tree)
        return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
    auto_fd dir = open(tree, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct clone_args arguments = {
        .flags = flags | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)dir};
    return dir < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

/*
 * A FUSE file belongs to id 0 until its server says otherwise, and no one may write a file whose
 * owner is unmapped. That id gets no capability here, since the bounding set is empty.
 */
static uid_t id_in_namespace(enum jail_role role)
{
    return role == JAIL_FIRECRACKER || role == JAIL_DISK_SERVER ? 0 : NOBODY;
}

/* Only our own code writes to the socket, which closes on exec. Returns 0 once it has. */
static ssize_t await_exec(int report_fd, struct report *ret)
{
    for (;;) {
        int passed = -1;
        ssize_t n = io_receive_fd(report_fd, ret, sizeof *ret, &passed);
        if (n != sizeof *ret || !ret->ret_fd)
            return n;
        if (passed < 0)
            return -1;
        *ret->ret_fd = passed;
    }
}

pid_t jail_start(const struct jail_spec *spec, struct error *err)
{
    auto_buf filter = {0};
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (spec->fd_count > JAIL_FDS_MAX)
        return fail_internal(err, JAIL_FAILURE "too many descriptors");
    if (spec->container)
        container_filter_compile(spec->container->lacks_cpus, &filter);
    else if (filter_compile(spec->role, &filter, err) < 0)
        return -1;
    auto_fd program = spec->program ? open(spec->program, O_PATH | O_CLOEXEC) : -1;
    if (spec->program && program < 0)
        return fail_internal(err, JAIL_FAILURE "open %s: %m", spec->program);
    if (io_socket_pair(&ours, &theirs) < 0)
        return fail_internal(err, JAIL_FAILURE "create a socket: %m");

    /* The child dies with this thread, so only jails of one thread share a user id. */
    struct plan plan = {
        .spec = spec,
        .privileged = geteuid() == 0,
        .uid = geteuid() == 0 ? spec->uid_base + (uid_t)gettid() : id_in_namespace(spec->role),
        .filter = {(unsigned short)(filter.len / sizeof(struct sock_filter)), (void *)filter.data},
        .report_fd = theirs,
        .program_fd = program,
    };
    snprintf(plan.uid_map, sizeof plan.uid_map, "%u %u 1", plan.uid, geteuid());
    snprintf(plan.gid_map, sizeof plan.gid_map, "%u %u 1", plan.uid, getegid());

    pid_t pid = clone_into_namespaces(&plan);
    if (pid < 0)
        return fail_internal(err, JAIL_FAILURE "create namespaces: %m");
    if (pid == 0) {
        fd_drop(&ours);
        become_prisoner(&plan);
    }
    fd_drop(&theirs);

    struct report report;
    ssize_t n = await_exec(ours, &report);
    if (n == 0)
        return pid;
    kill(pid, SIGKILL);
    process_wait(pid);
    if (n != sizeof report)
        return fail_internal(err, JAIL_FAILURE "lost the child");
    return fail_internal(err, JAIL_FAILURE "%s: %s", report.step, strerror(report.cause));
}

bool jail_has_own_filter(pid_t pid)
{
    int64_t inherited, all;
    return file_read_number("/proc/self/status", "Seccomp_filters:", &inherited) == 0 &&
           file_read_number(PATH("/proc/%d/status", pid), "Seccomp_filters:", &all) == 0 &&
           all > inherited + 1;
}

int jail_try(char *const *argv, uid_t uid_base, struct error *err)
{
    auto_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct jail_spec spec = {
        .argv = argv,
        .fds = (int[]){null, null, null},
        .fd_count = 3,
        .cgroup = &(struct cgroup){0},
        .uid_base = uid_base,
    };
    pid_t pid = jail_start(&spec, err);
    if (pid < 0)
        return -1;
    int code = process_wait(pid);
    return code == 0 ? 0 : fail_internal(err, "in the jail, %s exits with code %d", argv[0], code);
}
