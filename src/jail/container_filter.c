/*
 * The system calls of a container. This is written as BPF, since libseccomp can give a call neither
 * a default of its own nor "all but these", and takes longer to compile than a container to start.
 */
#include "jail/container.h"

#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <linux/audit.h>
#include <linux/fiemap.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

#define S(name) SYS_##name
#define FAIL(cause) (SECCOMP_RET_ERRNO | (cause))
#define ALLOW SECCOMP_RET_ALLOW
#define NUMBER offsetof(struct seccomp_data, nr)
/* Its lower half, which is all that the kernel reads of an int. */
#define ARGUMENT(index) offsetof(struct seccomp_data, args[index])

/* clang-format off */
static const uint32_t allowed_calls[] = {
    /* Descriptors. */
    S(read), S(write), S(readv), S(writev), S(pread64), S(pwrite64), S(preadv), S(pwritev),
    S(preadv2), S(pwritev2), S(lseek), S(close), S(close_range), S(dup), S(dup2), S(dup3), S(fcntl),
    S(flock), S(pipe), S(pipe2), S(sendfile), S(splice), S(tee), S(vmsplice), S(copy_file_range),
    S(fsync), S(fdatasync), S(sync), S(syncfs), S(sync_file_range), S(fadvise64), S(readahead),
    S(fallocate), S(truncate), S(ftruncate),
    /* Files. The kernel refuses to make a device. */
    S(open), S(openat), S(openat2), S(creat), S(stat), S(fstat), S(lstat), S(newfstatat), S(statx),
    S(statfs), S(fstatfs), S(access), S(faccessat), S(faccessat2), S(getdents), S(getdents64),
    S(getcwd), S(chdir), S(fchdir), S(chroot), S(umask), S(mkdir), S(mkdirat), S(rmdir), S(mknod),
    S(mknodat), S(rename), S(renameat), S(renameat2), S(link), S(linkat), S(unlink), S(unlinkat),
    S(symlink), S(symlinkat), S(readlink), S(readlinkat), S(chmod), S(fchmod), S(fchmodat),
    S(fchmodat2), S(chown), S(fchown), S(lchown), S(fchownat), S(utime), S(utimes), S(futimesat),
    S(utimensat), S(getxattr), S(lgetxattr), S(fgetxattr), S(setxattr), S(lsetxattr), S(fsetxattr),
    S(listxattr), S(llistxattr), S(flistxattr), S(removexattr), S(lremovexattr), S(fremovexattr),
    S(inotify_init), S(inotify_init1), S(inotify_add_watch), S(inotify_rm_watch),
    /* Memory. */
    S(brk), S(mmap), S(munmap), S(mremap), S(mprotect), S(madvise), S(msync), S(mincore), S(mlock),
    S(mlock2), S(munlock), S(mlockall), S(munlockall), S(membarrier), S(memfd_create),
    S(pkey_alloc), S(pkey_free), S(pkey_mprotect),
    /* Processes. No clone can make a namespace: that takes a capability, or a user namespace. */
    S(clone), S(clone3), S(fork), S(vfork), S(execve), S(execveat), S(exit), S(exit_group),
    S(wait4), S(waitid), S(arch_prctl), S(prctl), S(set_tid_address), S(set_robust_list),
    S(get_robust_list), S(rseq), S(getpid), S(getppid), S(gettid), S(getpgid), S(getpgrp),
    S(setpgid), S(getsid), S(setsid), S(pidfd_open), S(pidfd_send_signal), S(ptrace),
    S(process_vm_readv), S(process_vm_writev), S(kcmp), S(personality), S(seccomp),
    S(landlock_create_ruleset), S(landlock_add_rule), S(landlock_restrict_self),
    /* Users. */
    S(getuid), S(geteuid), S(getgid), S(getegid), S(getresuid), S(getresgid), S(getgroups),
    S(setuid), S(setgid), S(setreuid), S(setregid), S(setresuid), S(setresgid), S(setfsuid),
    S(setfsgid), S(setgroups), S(capget), S(capset),
    /* Scheduling and limits. */
    S(sched_yield), S(sched_getaffinity), S(sched_setaffinity), S(sched_getparam),
    S(sched_setparam), S(sched_getscheduler), S(sched_setscheduler), S(sched_getattr),
    S(sched_setattr), S(sched_get_priority_max), S(sched_get_priority_min),
    S(sched_rr_get_interval), S(getpriority), S(setpriority), S(ioprio_get), S(ioprio_set),
    S(getcpu), S(getrlimit), S(getrusage), S(times),
    /* Signals. */
    S(rt_sigaction), S(rt_sigprocmask), S(rt_sigreturn), S(rt_sigpending), S(rt_sigsuspend),
    S(rt_sigtimedwait), S(rt_sigqueueinfo), S(rt_tgsigqueueinfo), S(sigaltstack), S(signalfd),
    S(signalfd4), S(kill), S(tkill), S(tgkill), S(pause), S(restart_syscall),
    /* Waiting, and time. */
    S(futex), S(futex_waitv), S(poll), S(ppoll), S(select), S(pselect6), S(epoll_create),
    S(epoll_create1), S(epoll_ctl), S(epoll_wait), S(epoll_pwait), S(epoll_pwait2), S(eventfd),
    S(eventfd2), S(nanosleep), S(clock_nanosleep), S(clock_gettime), S(clock_getres),
    S(gettimeofday), S(time), S(alarm), S(getitimer), S(setitimer), S(timer_create),
    S(timer_settime), S(timer_gettime), S(timer_getoverrun), S(timer_delete), S(timerfd_create),
    S(timerfd_settime), S(timerfd_gettime),
    /* Sockets. */
    S(bind), S(listen), S(accept), S(accept4), S(connect), S(shutdown), S(sendto), S(sendmsg),
    S(sendmmsg), S(recvfrom), S(recvmsg), S(recvmmsg), S(getsockname), S(getpeername),
    S(getsockopt), S(setsockopt),
    /* IPC, in its own namespace. */
    S(shmget), S(shmat), S(shmdt), S(shmctl), S(semget), S(semop), S(semtimedop), S(semctl),
    S(msgget), S(msgsnd), S(msgrcv), S(msgctl), S(mq_open), S(mq_unlink), S(mq_timedsend),
    S(mq_timedreceive), S(mq_notify), S(mq_getsetattr),
    /* Questions. */
    S(uname), S(sysinfo), S(getrandom),
};

/* These fail as they do for any user without privilege, which programs explain best. */
static const uint32_t refused_calls[] = {
    S(mount), S(umount2), S(pivot_root), S(fsopen), S(open_tree), S(move_mount), S(mount_setattr),
    S(unshare), S(setns), S(init_module), S(finit_module), S(delete_module), S(kexec_load),
    S(kexec_file_load), S(reboot), S(swapon), S(swapoff), S(sethostname), S(setdomainname),
    S(settimeofday), S(clock_settime), S(clock_adjtime), S(adjtimex), S(syslog), S(acct), S(bpf),
    S(perf_event_open), S(open_by_handle_at), S(iopl), S(ioperm), S(vhangup),
};
/* clang-format on */

#define ADD(program, ...)                                                                          \
    buf_add(program, &(struct sock_filter)__VA_ARGS__, sizeof(struct sock_filter))

static void load(struct buf *program, size_t offset)
{
    ADD(program, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset));
}

static void decide(struct buf *program, uint32_t action)
{
    ADD(program, BPF_STMT(BPF_RET | BPF_K, action));
}

static void decide_if(struct buf *program, uint32_t value, uint32_t action)
{
    ADD(program, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1));
    decide(program, action);
}

/* What `rules` adds must always decide. */
static void apply_if(struct buf *program, uint32_t value, void (*rules)(struct buf *program))
{
    auto_buf inner = {0};
    rules(&inner);
    uint8_t length = (uint8_t)(inner.len / sizeof(struct sock_filter));
    ADD(program, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, length));
    buf_add(program, inner.data, inner.len);
}

static void internet_rules(struct buf *program)
{
    static const uint32_t protocols[] = {0, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6};
    /* With no protocol, another type would choose SCTP or DCCP. */
    load(program, ARGUMENT(1));
    ADD(program, BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xf));
    ADD(program, BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SOCK_RAW, 0, 1));
    decide(program, FAIL(ESOCKTNOSUPPORT));
    load(program, ARGUMENT(2));
    for (size_t i = 0; i < ARRAY_LEN(protocols); i++)
        decide_if(program, protocols[i], ALLOW);
    decide(program, FAIL(EPROTONOSUPPORT));
}

static void netlink_rules(struct buf *program)
{
    load(program, ARGUMENT(2));
    decide_if(program, NETLINK_ROUTE, ALLOW);
    decide_if(program, NETLINK_SOCK_DIAG, ALLOW);
    decide(program, FAIL(EPROTONOSUPPORT));
}

/* Others would make the host load modules, and vsock leads out of any namespace. */
static void socket_rules(struct buf *program)
{
    load(program, ARGUMENT(0));
    decide_if(program, AF_UNIX, ALLOW);
    apply_if(program, AF_INET, internet_rules);
    apply_if(program, AF_INET6, internet_rules);
    apply_if(program, AF_NETLINK, netlink_rules);
    decide(program, FAIL(EAFNOSUPPORT));
}

static void ioctl_rules(struct buf *program)
{
    load(program, ARGUMENT(1));
    /* For any user, the host would load the module of the line discipline that is named. */
    decide_if(program, TIOCSETD, FAIL(EPERM));
    /* A drive would take ext4's own, which move blocks about. They are all of type 'f'. */
    decide_if(program, FS_IOC_GETFLAGS, ALLOW);
    decide_if(program, FS_IOC_SETFLAGS, ALLOW);
    decide_if(program, FS_IOC_FIEMAP, ALLOW);
    ADD(program, BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xff00));
    decide_if(program, 'f' << 8, FAIL(ENOTTY));
    decide(program, ALLOW);
}

/* The limit on core dumps must stay as it is. Programs expect that lowering it works. */
static void setrlimit_rules(struct buf *program)
{
    load(program, ARGUMENT(0));
    decide_if(program, RLIMIT_CORE, FAIL(0));
    decide(program, ALLOW);
}

static void allow_if_null(struct buf *program)
{
    load(program, ARGUMENT(2) + sizeof(uint32_t));
    decide_if(program, 0, ALLOW);
    decide(program, FAIL(0));
}

static void core_limit_rules(struct buf *program)
{
    load(program, ARGUMENT(2));
    apply_if(program, 0, allow_if_null);
    decide(program, FAIL(0));
}

static void prlimit_rules(struct buf *program)
{
    load(program, ARGUMENT(1));
    apply_if(program, RLIMIT_CORE, core_limit_rules);
    decide(program, ALLOW);
}

/* The kernel remembers which calls are always allowed, so the long list costs them nothing. */
void container_filter_compile(bool lacks_cpus, struct buf *program)
{
    load(program, offsetof(struct seccomp_data, arch));
    ADD(program, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0));
    decide(program, SECCOMP_RET_KILL_PROCESS);
    load(program, NUMBER);
    apply_if(program, S(ioctl), ioctl_rules);
    apply_if(program, S(socket), socket_rules);
    apply_if(program, S(socketpair), socket_rules);
    apply_if(program, S(setrlimit), setrlimit_rules);
    apply_if(program, S(prlimit64), prlimit_rules);
    if (lacks_cpus)
        decide_if(program, S(sched_getaffinity), SECCOMP_RET_USER_NOTIF);
    for (size_t i = 0; i < ARRAY_LEN(allowed_calls); i++)
        decide_if(program, allowed_calls[i], ALLOW);
    for (size_t i = 0; i < ARRAY_LEN(refused_calls); i++)
        decide_if(program, refused_calls[i], FAIL(EPERM));
    decide(program, FAIL(ENOSYS));
}
