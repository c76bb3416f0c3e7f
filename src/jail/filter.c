#include "jail/filter.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/io.h"

#define S(name) SCMP_SYS(name)

/* clang-format off */
static const int unconditional[] = {
    /* Starting. The root holds nothing else to run, and this filter outlives an exec. */
    S(execve), S(arch_prctl), S(set_tid_address), S(set_robust_list), S(rseq),
    /* Memory. */
    S(brk), S(mmap), S(munmap), S(mremap), S(mprotect), S(msync), S(membarrier),
    /* Descriptors that it was given. None of these takes a lock or changes a file's mode. */
    S(read), S(readv), S(pread64), S(preadv), S(write), S(writev), S(pwrite64), S(pwritev),
    S(lseek), S(ftruncate), S(fsync), S(fdatasync), S(fstat), S(fstatfs),
    S(close), S(dup), S(dup2), S(dup3),
    /* Sockets that it was given. It can make none. */
    S(sendmsg), S(recvmsg), S(sendto), S(recvfrom), S(shutdown),
    S(getsockname), S(getpeername), S(getsockopt),
    /* Looking at its read-only root. */
    S(access), S(faccessat), S(faccessat2), S(newfstatat), S(statx), S(statfs), S(readlink),
    S(getdents64), S(getcwd),
    /* Waiting. */
    S(futex), S(poll), S(ppoll), S(epoll_create1), S(epoll_ctl), S(epoll_wait), S(epoll_pwait),
    S(eventfd2), S(signalfd4), S(pipe2), S(nanosleep), S(clock_nanosleep), S(sched_yield),
    S(restart_syscall),
    /* Signals, inside its own PID namespace. */
    S(rt_sigaction), S(rt_sigprocmask), S(rt_sigreturn), S(rt_sigtimedwait), S(rt_sigpending),
    S(sigaltstack), S(tgkill), S(exit), S(exit_group),
    /* Questions. */
    S(getpid), S(gettid), S(getuid), S(geteuid), S(getgid), S(getegid), S(getrandom), S(uname),
    S(sysinfo), S(clock_gettime), S(clock_getres), S(gettimeofday), S(sched_getaffinity),
};
/* clang-format on */

/* Calls that are allowed with certain values of one argument. */
static const struct {
    int call;
    unsigned argument;
    uint64_t value;
} conditional[] = {
    {S(fcntl), 1, F_GETFD},
    {S(fcntl), 1, F_SETFD},
    {S(fcntl), 1, F_GETFL},
    {S(fcntl), 1, F_SETFL},
    {S(fcntl), 1, F_DUPFD},
    {S(fcntl), 1, F_DUPFD_CLOEXEC},
    /* Other modes could take disk beyond the limit on a file's size. */
    {S(fallocate), 1, 0},
    {S(fallocate), 1, FALLOC_FL_ZERO_RANGE},
    {S(fallocate), 1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE},
    {S(ioctl), 1, FIONBIO},
    {S(ioctl), 1, FIONREAD},
    {S(madvise), 2, MADV_DONTNEED},
    {S(madvise), 2, MADV_DONTFORK},
    {S(madvise), 2, MADV_DONTDUMP},
    {S(madvise), 2, MADV_HUGEPAGE},
    {S(prctl), 0, PR_SET_NAME},
    {S(prctl), 0, PR_SET_TIMERSLACK},
    {S(prlimit64), 0, 0},
};

static int add_rules(scmp_filter_ctx filter, bool kvm)
{
    int failed = 0;
    for (size_t i = 0; i < ARRAY_LEN(unconditional); i++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, unconditional[i], 0);
    for (size_t i = 0; i < ARRAY_LEN(conditional); i++)
        failed |= seccomp_rule_add(
            filter, SCMP_ACT_ALLOW, conditional[i].call, 1,
            SCMP_CMP(conditional[i].argument, SCMP_CMP_EQ, conditional[i].value, 0));

    /* Threads only. clone3 hides its flags from a filter; ENOSYS makes libc use clone. */
    const uint64_t telling = CLONE_THREAD | CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID |
                             CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
    failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(clone), 1,
                               SCMP_A0(SCMP_CMP_MASKED_EQ, telling, CLONE_THREAD));
    if (kvm)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(ioctl), 1,
                                   SCMP_A1(SCMP_CMP_MASKED_EQ, 0xff00, KVMIO << 8));

    /*
     * QEMU takes guest memory only by path, and opens it O_RDWR even to map it privately. That is
     * its one open without O_CLOEXEC. An "error" of 0 skips the call and makes it return
     * descriptor 0, which is the memory file as we opened it: read-only for a clone. So a clone
     * has no path to its template, and no descriptor that could write it.
     */
    failed |=
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), S(openat), 1, SCMP_A2(SCMP_CMP_EQ, O_RDWR, 0));
    failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(openat), 1,
                               SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE, O_RDONLY));
    failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(openat), 1,
                               SCMP_A2(SCMP_CMP_MASKED_EQ, O_CLOEXEC, O_CLOEXEC));
    return failed;
}

int filter_compile(bool kvm, struct buf *program, struct error *err)
{
    auto_fd file = memfd_create("filter", MFD_CLOEXEC);
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)));
    bool compiled = file >= 0 && add_rules(filter, kvm) == 0 &&
                    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0 &&
                    seccomp_export_bpf(filter, file) == 0;
    seccomp_release(filter);
    if (!compiled || lseek(file, 0, SEEK_SET) < 0 ||
        io_read_some(file, program, 64 * KIB, NO_DEADLINE) <= 0)
        return fail_internal(err, "cannot compile the seccomp filter");
    return 0;
}
