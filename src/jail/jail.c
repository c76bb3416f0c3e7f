/*
 * The caller may have other threads. So the child takes no lock and allocates nothing, and it
 * changes ids with raw system calls, since libc's would wait for threads that it does not have.
 */
#include "jail/jail.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"

#define TOOL_THREADS 512
#define TOOL_NICENESS 5

/* What the dynamic loader needs, on any of the usual layouts. */
static const char *const library_paths[] = {
    "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu", "/usr/lib64", "/lib64",
    "/etc/ld.so.cache",
};

struct plan {
    const struct jail_spec *spec;
    bool privileged;
    uid_t uid;
    char uid_map[32], gid_map[32];
    struct sock_fprog filter;
    int report_fd, program_fd;
};

struct report {
    int cause;
    char step[200];
};

static void check(const struct plan *plan, long result, const char *step)
{
    if (result >= 0)
        return;
    struct report report = {.cause = errno};
    TEXT_COPY(report.step, step);
    _exit(write(plan->report_fd, &report, sizeof report) < 0 ? 126 : 127);
}

static void join_cgroups(const struct plan *plan)
{
    const struct cgroup *cgroup = plan->spec->cgroup;
    /* Moving one's own thread avoids a kernel-wide lock that costs many milliseconds. */
    for (int i = 0; !cgroup->unified && i < CGROUP_CONTROLLERS; i++)
        if (*cgroup->dirs[i])
            check(plan, file_set(PATH("%s/tasks", cgroup->dirs[i]), "0"), "join the cgroup");
    check(plan, syscall(SYS_unshare, CLONE_NEWCGROUP), "hide the cgroups");
    check(plan, file_set("/proc/self/oom_score_adj", "1000"), "volunteer for the OOM killer");
}

static void map_own_ids(const struct plan *plan)
{
    check(plan, file_set("/proc/self/setgroups", "deny"), "set up a user namespace");
    check(plan, file_set("/proc/self/uid_map", plan->uid_map), "set up a user namespace");
    check(plan, file_set("/proc/self/gid_map", plan->gid_map), "set up a user namespace");
}

/* The working directory is the new root; absolute paths still lead to the host's files. */
static void show(const struct plan *plan, const char *outside, const char *inside, uint64_t flags)
{
    auto_fd tree = open_tree(AT_FDCWD, outside, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    struct stat status = {0};
    check(plan, tree < 0 ? -1 : fstat(tree, &status), outside);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSUID | flags};
    check(plan,
          mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes),
          outside);

    const char *target = PATH(".%s", inside);
    int folder_len = (int)(strrchr(target, '/') - target);
    check(plan, dir_create(PATH("%.*s", folder_len, target), 0755), inside);
    check(plan, S_ISDIR(status.st_mode) ? mkdir(target, 0755) : mknod(target, S_IFREG, 0), inside);
    check(plan, move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH), inside);
}

static void show_kvm(const struct plan *plan)
{
    if (!plan->privileged) {
        show(plan, "/dev/kvm", "/dev/kvm", MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC);
        return;
    }
    struct stat device = {0};
    check(plan, stat("/dev/kvm", &device), "/dev/kvm");
    check(plan, mkdir("dev", 0755), "/dev");
    check(plan, mknod("dev/kvm", S_IFCHR | 0600, device.st_rdev), "/dev/kvm");
    check(plan, chown("dev/kvm", plan->uid, plan->uid), "/dev/kvm");
}

static void enter_root(const struct plan *plan)
{
    const struct jail_spec *spec = plan->spec;
    umask(022);
    check(plan, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
    /* Any folder that holds nothing we need will do as a mount point. */
    check(plan, mount("jail", "/sys", "tmpfs", MS_NOSUID, "mode=755,size=64k"), "mount a root");
    check(plan, chdir("/sys"), "mount a root");

    for (size_t i = 0; i < ARRAY_LEN(library_paths); i++)
        if (file_exists(library_paths[i]))
            show(plan, library_paths[i], library_paths[i], MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    if (!spec->program)
        show(plan, spec->argv[0], spec->argv[0], MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    for (size_t i = 0; i < spec->file_count; i++)
        show(plan, spec->files[i].outside, spec->files[i].inside,
             (spec->files[i].is_writable ? 0 : MOUNT_ATTR_RDONLY) | MOUNT_ATTR_NODEV |
                 MOUNT_ATTR_NOEXEC);
    if (spec->role == JAIL_VMM_WITH_KVM)
        show_kvm(plan);

    check(plan, syscall(SYS_pivot_root, ".", "."), "switch the root");
    check(plan, umount2(".", MNT_DETACH), "drop the host's root");
    check(plan, chdir("/"), "enter the root");
    check(plan, mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID, NULL), "seal the root");
    check(plan, sethostname("jail", strlen("jail")), "hide the host name");
}

/* Returns a copy that is out of the way of those which the program gets. */
static int set_aside(const struct plan *plan, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, (int)plan->spec->fd_count);
    check(plan, copy, "pass descriptors");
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
        check(plan, dup2(moved[i], i), "pass descriptors");
    check(plan, close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC), "close other descriptors");
}

static void lower_limit(const struct plan *plan, int resource, int64_t value)
{
    struct rlimit limit = {0};
    check(plan, getrlimit(resource, &limit), "set limits");
    limit.rlim_cur = MIN(limit.rlim_cur, (rlim_t)value);
    check(plan, setrlimit(resource, &limit), "set limits");
}

/* Soft ones, so that the parent can raise them. The filter keeps the child from that. */
static void set_limits(const struct plan *plan)
{
    lower_limit(plan, RLIMIT_FSIZE, plan->spec->file_size_max);
    lower_limit(plan, RLIMIT_CORE, 0);
    if (plan->spec->role != JAIL_TOOL)
        return;
    lower_limit(plan, RLIMIT_DATA, plan->spec->memory_max);
    if (plan->privileged)
        lower_limit(plan, RLIMIT_NPROC, TOOL_THREADS);
    setpriority(PRIO_PROCESS, 0, TOOL_NICENESS);
}

static void drop_privileges(const struct plan *plan)
{
    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        check(plan, prctl(PR_CAPBSET_DROP, capability), "drop capabilities");
    if (plan->privileged) {
        const char *step = "take a user id from jail-uid-base";
        check(plan, prctl(PR_SET_KEEPCAPS, 1L), step);
        check(plan, syscall(SYS_setgroups, 0, NULL), step);
        check(plan, syscall(SYS_setresgid, plan->uid, plan->uid, plan->uid), step);
        check(plan, syscall(SYS_setresuid, plan->uid, plan->uid, plan->uid), step);
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = {0};
    /* Root may have built the program for itself alone. The exec takes this one away too. */
    if (plan->privileged && plan->spec->program)
        kept->effective = kept->permitted = CAP_TO_MASK(CAP_DAC_OVERRIDE);
    check(plan, syscall(SYS_capset, &header, kept), "drop capabilities");
    check(plan, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forbid new privileges");
}

static void follow_parent(const struct plan *plan)
{
    /* After the change of ids, which clears it. A closed report socket means that we are late. */
    check(plan, prctl(PR_SET_PDEATHSIG, SIGKILL), "follow the parent");
    if (poll(&(struct pollfd){.fd = plan->report_fd}, 1, 0) != 0)
        _exit(127);
}

static _Noreturn void become_prisoner(struct plan *plan)
{
    sigset_t none;
    sigemptyset(&none);
    check(plan, sigprocmask(SIG_SETMASK, &none, NULL), "unblock signals");
    check(plan, setsid(), "leave the terminal");
    if (!plan->privileged)
        map_own_ids(plan);
    join_cgroups(plan);
    enter_root(plan);
    arrange_fds(plan);
    set_limits(plan);
    drop_privileges(plan);
    follow_parent(plan);
    check(plan, prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &plan->filter), "install the filter");
    char *const *argv = plan->spec->argv, *env[] = {NULL};
    check(plan,
          plan->spec->program ? execveat(plan->program_fd, "", argv, env, AT_EMPTY_PATH)
                              : execve(argv[0], argv, env),
          argv[0]);
    _exit(127);
}

static pid_t clone_into_namespaces(const struct plan *plan)
{
    uint64_t flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
                     (plan->privileged ? 0 : CLONE_NEWUSER);
    const struct cgroup *cgroup = plan->spec->cgroup;
    for (int i = 0; cgroup->unified && i < CGROUP_CONTROLLERS; i++) {
        if (!*cgroup->dirs[i])
            continue;
        auto_fd dir = open(cgroup->dirs[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct clone_args arguments = {
            .flags = flags | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)dir};
        return dir < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    }
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
}

pid_t jail_start(const struct jail_spec *spec, struct error *err)
{
    auto_buf filter = {0};
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (spec->fd_count > JAIL_FDS_MAX)
        return fail_internal(err, "jail: too many descriptors");
    if (filter_compile(spec->role, &filter, err) < 0)
        return -1;
    auto_fd program = spec->program ? open(spec->program, O_PATH | O_CLOEXEC) : -1;
    if (spec->program && program < 0)
        return fail_internal(err, "jail: open %s: %m", spec->program);
    if (io_socket_pair(&ours, &theirs) < 0)
        return fail_internal(err, "jail: create a socket: %m");

    /* The child dies with this thread, so no two live jails share a thread id. */
    struct plan plan = {
        .spec = spec,
        .privileged = geteuid() == 0,
        .uid = spec->uid_base + (uid_t)gettid(),
        .filter = {(unsigned short)(filter.len / sizeof(struct sock_filter)), (void *)filter.data},
        .report_fd = theirs,
        .program_fd = program,
    };
    snprintf(plan.uid_map, sizeof plan.uid_map, "65534 %u 1", geteuid());
    snprintf(plan.gid_map, sizeof plan.gid_map, "65534 %u 1", getegid());

    pid_t pid = clone_into_namespaces(&plan);
    if (pid < 0)
        return fail_internal(err, "jail: create namespaces: %m");
    if (pid == 0) {
        fd_drop(&ours);
        become_prisoner(&plan);
    }
    fd_drop(&theirs);

    struct report report;
    ssize_t n = io_wait(ours, POLLIN, NO_DEADLINE) < 0 ? -1 : read(ours, &report, sizeof report);
    if (n == 0)
        return pid;
    kill(pid, SIGKILL);
    process_wait(pid);
    if (n != sizeof report)
        return fail_internal(err, "jail: lost the child");
    return fail_internal(err, "jail: %s: %s", report.step, strerror(report.cause));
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
