#include "jail/filter.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <linux/if_tun.h>
#include <linux/kvm.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>

#include "base/io.h"

#define S(name) SCMP_SYS(name)
/* An "error" of 0 skips the call, and makes it return 0. */
#define ANSWER_ZERO SCMP_ACT_ERRNO(0)

/* A call that is allowed with a certain value of one argument. */
struct condition {
    int call;
    unsigned argument;
    uint64_t value;
};

/* clang-format off */
static const int common_calls[] = {
    /* Starting. */
    S(arch_prctl), S(set_tid_address), S(set_robust_list), S(rseq),
    /* Memory. */
    S(brk), S(mmap), S(munmap), S(mremap), S(mprotect),
    /* Descriptors that it was given. */
    S(read), S(readv), S(pread64), S(write), S(writev), S(lseek), S(fstat), S(close),
    /* Sockets that it was given. It can make none, and connect none. */
    S(recvmsg), S(recvfrom), S(shutdown), S(getsockname), S(getpeername), S(getsockopt),
    /* Looking at its read-only root. */
    S(access), S(newfstatat), S(statx),
    /* Waiting. */
    S(futex), S(poll), S(ppoll), S(eventfd2), S(pipe2), S(nanosleep), S(clock_nanosleep),
    S(sched_yield), S(restart_syscall),
    /* Signals, inside its own PID namespace. */
    S(rt_sigaction), S(rt_sigprocmask), S(rt_sigreturn), S(sigaltstack), S(tgkill), S(exit),
    S(exit_group),
    /* Questions. */
    S(getpid), S(gettid), S(getuid), S(geteuid), S(getgid), S(getegid), S(getrandom), S(uname),
    S(sysinfo), S(clock_gettime), S(clock_getres), S(gettimeofday), S(time), S(sched_getaffinity),
};

static const int qemu_calls[] = {
    /* The root holds nothing else to run, and this filter outlives an exec. */
    S(execve),
    S(msync), S(membarrier),
    /* None of these takes a lock or changes a file's mode. */
    S(preadv), S(pwrite64), S(pwritev), S(ftruncate), S(fsync), S(fdatasync), S(fstatfs),
    S(dup), S(dup2), S(dup3), S(sendmsg), S(sendto),
    S(faccessat), S(faccessat2), S(statfs), S(readlink), S(getdents64), S(getcwd),
    S(epoll_create1), S(epoll_ctl), S(epoll_wait), S(epoll_pwait), S(signalfd4),
    S(rt_sigtimedwait), S(rt_sigpending),
};

/* Its releases are built on musl, which has older calls than glibc for some jobs. */
static const int firecracker_calls[] = {
    S(execve), S(stat), S(tkill), S(dup), S(dup2), S(fsync), S(ftruncate), S(memfd_create),
    S(epoll_create1), S(epoll_ctl), S(epoll_wait), S(epoll_pwait), S(timerfd_create),
    S(timerfd_settime),
    /* It listens for the keeper. It can connect to nothing, for its guest or otherwise. */
    S(bind), S(listen), S(accept4), S(sendto),
};

static const int gateway_calls[] = {S(execveat), S(accept4), S(splice)};

static const int tool_calls[] = {
    S(execve), S(execveat), S(openat), S(pwrite64), S(ftruncate), S(fsync), S(fdatasync),
    S(copy_file_range), S(dup),
};
/* clang-format on */

static const struct condition common_conditions[] = {
    {S(madvise), 2, MADV_DONTNEED},
    {S(prctl), 0, PR_SET_NAME},
    {S(prlimit64), 2, 0},
};

static const struct condition vmm_conditions[] = {
    {S(fcntl), 1, F_GETFD},
    {S(fcntl), 1, F_SETFD},
    {S(fcntl), 1, F_GETFL},
    {S(fcntl), 1, F_SETFL},
    {S(fcntl), 1, F_DUPFD},
    {S(fcntl), 1, F_DUPFD_CLOEXEC},
    {S(ioctl), 1, FIONBIO},
    {S(ioctl), 1, FIONREAD},
    /* How frames are laid out on its tap. */
    {S(ioctl), 1, TUNGETIFF},
    {S(ioctl), 1, TUNGETFEATURES},
    {S(ioctl), 1, TUNGETVNETHDRSZ},
    {S(ioctl), 1, TUNSETVNETHDRSZ},
    {S(ioctl), 1, TUNSETOFFLOAD},
    {S(ioctl), 1, TUNSETSNDBUF},
};

static const struct condition qemu_conditions[] = {
    /* Other modes could take disk beyond the limit on a file's size. */
    {S(fallocate), 1, 0},
    {S(fallocate), 1, FALLOC_FL_ZERO_RANGE},
    {S(fallocate), 1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE},
    {S(madvise), 2, MADV_DONTFORK},
    {S(madvise), 2, MADV_DONTDUMP},
    {S(madvise), 2, MADV_HUGEPAGE},
    {S(prctl), 0, PR_SET_TIMERSLACK},
};

static const struct condition firecracker_conditions[] = {
    {S(socket), 0, AF_UNIX},
    {S(fcntl), 1, F_ADD_SEALS},
    /* For its own filters, which are narrower and differ by thread. */
    {S(prctl), 0, PR_SET_NO_NEW_PRIVS},
    {S(seccomp), 0, SECCOMP_SET_MODE_FILTER},
};

static const struct condition gateway_conditions[] = {
    /*
     * It holds sockets of the host's network, each connected to what its policy allows. With an
     * address this call could aim one elsewhere, and so could sendmsg, which it does not have.
     */
    {S(sendto), 4, 0},
    {S(fcntl), 1, F_GETFD},
    {S(fcntl), 1, F_SETPIPE_SZ},
    {S(ioctl), 1, SIOCOUTQNSD},
    {S(sched_setscheduler), 1, SCHED_BATCH},
    {S(sched_setscheduler), 1, SCHED_OTHER},
};

static const struct condition tool_conditions[] = {
    {S(fcntl), 1, F_GETFD},
    {S(fcntl), 1, F_GETFL},
    {S(fallocate), 1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE},
};

static int allow(scmp_filter_ctx filter, const int *calls, size_t call_count,
                 const struct condition *conditions, size_t condition_count)
{
    int failed = 0;
    for (size_t i = 0; i < call_count; i++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
    for (const struct condition *it = conditions; it < conditions + condition_count; it++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, it->call, 1,
                                   SCMP_CMP(it->argument, SCMP_CMP_EQ, it->value, 0));
    return failed;
}

#define ALLOW(filter, calls, conditions)                                                           \
    allow(filter, calls, ARRAY_LEN(calls), conditions, ARRAY_LEN(conditions))

static int allow_kvm(scmp_filter_ctx filter)
{
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(ioctl), 1,
                            SCMP_A1(SCMP_CMP_MASKED_EQ, 0xff00, KVMIO << 8));
}

static int add_qemu_rules(scmp_filter_ctx filter, enum jail_role role)
{
    int failed = ALLOW(filter, qemu_calls, qemu_conditions) |
                 allow(filter, NULL, 0, vmm_conditions, ARRAY_LEN(vmm_conditions));
    if (role == JAIL_VMM_WITH_KVM)
        failed |= allow_kvm(filter);

    /*
     * QEMU takes guest memory only by path, and opens it O_RDWR even to map it privately. That is
     * its one open without O_CLOEXEC. It gets descriptor 0, which is the memory file as we opened
     * it: read-only for a clone. So a clone has no path to its template, and no descriptor that
     * could write it.
     */
    if (role != JAIL_DISK_SERVER)
        failed |=
            seccomp_rule_add(filter, ANSWER_ZERO, S(openat), 1, SCMP_A2(SCMP_CMP_EQ, O_RDWR, 0));
    return failed | seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(openat), 1,
                                     SCMP_A2(SCMP_CMP_MASKED_EQ, O_CLOEXEC, O_CLOEXEC));
}

/*
 * Firecracker takes a tap only by name, which would need /dev/net/tun and the tap's namespace. Its
 * one open with O_RDWR and O_NONBLOCK is of that device. It gets descriptor 0, which is the tap
 * already, and its request to attach is answered without being made.
 */
static int add_firecracker_rules(scmp_filter_ctx filter)
{
    static const struct {
        int call;
        unsigned flags_argument;
    } opens[] = {{S(open), 1}, {S(openat), 2}};
    int failed = ALLOW(filter, firecracker_calls, firecracker_conditions) |
                 allow(filter, NULL, 0, vmm_conditions, ARRAY_LEN(vmm_conditions)) |
                 allow_kvm(filter);
    for (size_t i = 0; i < ARRAY_LEN(opens); i++) {
        unsigned flags = opens[i].flags_argument;
        failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, opens[i].call, 1,
                                   SCMP_CMP(flags, SCMP_CMP_MASKED_EQ, O_NONBLOCK, 0));
        failed |= seccomp_rule_add(
            filter, ANSWER_ZERO, opens[i].call, 1,
            SCMP_CMP(flags, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_NONBLOCK, O_RDWR | O_NONBLOCK));
    }
    return failed | seccomp_rule_add(filter, ANSWER_ZERO, S(ioctl), 1,
                                     SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TUNSETIFF));
}

static int add_gateway_rules(scmp_filter_ctx filter)
{
    static const uint64_t options[][2] = {
        {SOL_SOCKET, SO_LINGER},
        {SOL_SOCKET, SO_RCVBUF},
        {SOL_SOCKET, SO_SNDBUF},
        {IPPROTO_TCP, TCP_NODELAY},
    };
    int failed = ALLOW(filter, gateway_calls, gateway_conditions);
    for (size_t i = 0; i < ARRAY_LEN(options); i++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(setsockopt), 2,
                                   SCMP_A1(SCMP_CMP_EQ, options[i][0], 0),
                                   SCMP_A2(SCMP_CMP_EQ, options[i][1], 0));
    return failed;
}

static int add_rules(scmp_filter_ctx filter, enum jail_role role)
{
    int failed = ALLOW(filter, common_calls, common_conditions);
    /* Threads only. clone3 hides its flags from a filter; ENOSYS makes libc use clone. */
    const uint64_t telling = CLONE_THREAD | CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID |
                             CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
    failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(clone), 1,
                               SCMP_A0(SCMP_CMP_MASKED_EQ, telling, CLONE_THREAD));
    if (role == JAIL_TOOL || role == JAIL_BLOCK_SERVER)
        return failed | ALLOW(filter, tool_calls, tool_conditions);
    if (role == JAIL_FIRECRACKER)
        return failed | add_firecracker_rules(filter);
    failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(openat), 1,
                               SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE, O_RDONLY));
    return failed |
           (role == JAIL_GATEWAY ? add_gateway_rules(filter) : add_qemu_rules(filter, role));
}

int filter_compile(enum jail_role role, struct buf *program, struct error *err)
{
    auto_fd file = memfd_create("filter", MFD_CLOEXEC);
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)));
    bool compiled = file >= 0 && add_rules(filter, role) == 0 &&
                    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0 &&
                    seccomp_export_bpf(filter, file) == 0;
    seccomp_release(filter);
    if (!compiled || lseek(file, 0, SEEK_SET) < 0 ||
        io_read_some(file, program, 64 * KIB, NO_DEADLINE) <= 0)
        return fail_internal(err, "cannot compile the seccomp filter");
    return 0;
}
