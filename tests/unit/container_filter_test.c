/* The program is run here, so that every call can be tried, and then a few in the kernel. */
#include "unit.h"

#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>

#include "jail/container.h"

#define ALLOW SECCOMP_RET_ALLOW
#define FAIL(cause) (SECCOMP_RET_ERRNO | (cause))
#define UPPER_HALF (UINT64_C(1) << 32)
#define X32_CALL 0x40000000

struct call {
    uint32_t verdict;
    const char *name;
    struct seccomp_data data;
};

/* clang-format off */
#define CALL(verdict, name, ...) \
    {verdict, #name "(" #__VA_ARGS__ ")", {SYS_##name, AUDIT_ARCH_X86_64, 0, {__VA_ARGS__}}}
/* clang-format on */

static uint32_t verdict_on(const struct seccomp_data *data, bool lacks_cpus)
{
    auto_buf code = {0};
    container_filter_compile(lacks_cpus, &code);
    const struct sock_filter *program = (const void *)code.data;
    uint32_t value = 0;
    for (size_t at = 0;; at++) {
        check(at < code.len / sizeof *program, "call %d runs off the end", data->nr);
        const struct sock_filter *step = &program[at];
        if (step->code == (BPF_RET | BPF_K))
            return step->k;
        if (step->code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&value, (const char *)data + step->k, sizeof value);
        else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
            value &= step->k;
        else if (step->code == (BPF_JMP | BPF_JEQ | BPF_K))
            at += value == step->k ? step->jt : step->jf;
        else if (step->code == (BPF_JMP | BPF_JGT | BPF_K))
            at += value > step->k ? step->jt : step->jf;
        else
            check(false, "unknown instruction %#x", step->code);
    }
}

static void assert_verdicts(const struct call *calls, size_t count)
{
    for (const struct call *call = calls; call < calls + count; call++)
        for (int lacks_cpus = 0; lacks_cpus <= 1; lacks_cpus++) {
            uint32_t verdict = verdict_on(&call->data, lacks_cpus);
            check(verdict == call->verdict, "%s gave %#x", call->name, verdict);
        }
}

static void the_kernels_wider_parts_are_closed(void **state)
{
    static const struct call calls[] = {
        CALL(ALLOW, read, 0),
        CALL(ALLOW, execve, 0),
        CALL(ALLOW, getrandom, 0),
        CALL(FAIL(EPERM), mount, 0),
        CALL(FAIL(EPERM), fsopen, 0),
        CALL(FAIL(EPERM), pivot_root, 0),
        CALL(FAIL(EPERM), unshare, 0),
        CALL(FAIL(EPERM), setns, 0),
        CALL(FAIL(EPERM), init_module, 0),
        CALL(FAIL(EPERM), finit_module, 0),
        CALL(FAIL(EPERM), kexec_load, 0),
        CALL(FAIL(EPERM), reboot, 0),
        CALL(FAIL(EPERM), bpf, 0),
        CALL(FAIL(EPERM), perf_event_open, 0),
        CALL(FAIL(EPERM), open_by_handle_at, 0),
        CALL(FAIL(EPERM), syslog, 0),
        CALL(FAIL(EPERM), clock_settime, 0),
        CALL(FAIL(ENOSYS), io_uring_setup, 0),
        CALL(FAIL(ENOSYS), userfaultfd, 0),
        CALL(FAIL(ENOSYS), keyctl, 0),
        CALL(FAIL(ENOSYS), add_key, 0),
        CALL(FAIL(ENOSYS), fanotify_init, 0),
        CALL(FAIL(ENOSYS), quotactl, 0),
        CALL(FAIL(ENOSYS), modify_ldt, 0),
    };
    assert_verdicts(calls, ARRAY_LEN(calls));
}

static void other_numberings_and_later_calls_get_nowhere(void **state)
{
    for (int number = 0; number < 512; number++) {
        struct seccomp_data old = {number, AUDIT_ARCH_I386},
                            x32 = {number | X32_CALL, AUDIT_ARCH_X86_64},
                            later = {number + 512, AUDIT_ARCH_X86_64};
        assert_int_equal(verdict_on(&old, false), SECCOMP_RET_KILL_PROCESS);
        assert_int_equal(verdict_on(&x32, false), FAIL(ENOSYS));
        assert_int_equal(verdict_on(&later, false), FAIL(ENOSYS));
    }
}

static void only_the_usual_sockets_can_be_made(void **state)
{
    static const struct call calls[] = {
        CALL(ALLOW, socket, AF_UNIX, SOCK_SEQPACKET),
        CALL(ALLOW, socketpair, AF_UNIX, SOCK_STREAM),
        CALL(ALLOW, socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK),
        CALL(ALLOW, socket, AF_INET, SOCK_DGRAM, IPPROTO_ICMP),
        CALL(ALLOW, socket, AF_INET6, SOCK_DGRAM, IPPROTO_UDP),
        CALL(ALLOW, socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE),
        CALL(FAIL(ESOCKTNOSUPPORT), socket, AF_INET, SOCK_SEQPACKET),
        CALL(FAIL(ESOCKTNOSUPPORT), socket, AF_INET6, SOCK_DCCP | SOCK_CLOEXEC),
        CALL(FAIL(ESOCKTNOSUPPORT), socket, AF_INET, SOCK_PACKET),
        CALL(FAIL(EPROTONOSUPPORT), socket, AF_INET, SOCK_STREAM, IPPROTO_SCTP),
        CALL(FAIL(EPROTONOSUPPORT), socket, AF_INET6, SOCK_STREAM, IPPROTO_MPTCP),
        CALL(FAIL(EPROTONOSUPPORT), socket, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER),
        CALL(FAIL(EPROTONOSUPPORT), socket, AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT),
        CALL(FAIL(EAFNOSUPPORT), socketpair, AF_TIPC, SOCK_STREAM),
        CALL(FAIL(EAFNOSUPPORT), socket, AF_VSOCK | UPPER_HALF, SOCK_STREAM),
    };
    assert_verdicts(calls, ARRAY_LEN(calls));
    for (uint64_t family = 0; family < 64; family++) {
        struct call call = CALL(ALLOW, socket, family, SOCK_DGRAM);
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6 && family != AF_NETLINK)
            call.verdict = FAIL(EAFNOSUPPORT);
        assert_verdicts(&call, 1);
    }
}

static void ext4s_own_requests_and_line_disciplines_are_refused(void **state)
{
    static const struct call calls[] = {
        CALL(ALLOW, ioctl, 0, TCGETS),
        CALL(ALLOW, ioctl, 0, TIOCGETD),
        CALL(ALLOW, ioctl, 0, FIONREAD),
        CALL(ALLOW, ioctl, 0, _IOR('f', 1, long)),               /* FS_IOC_GETFLAGS */
        CALL(FAIL(ENOTTY), ioctl, 0, _IOWR('f', 15, char[40])),  /* EXT4_IOC_MOVE_EXT */
        CALL(FAIL(ENOTTY), ioctl, 0, _IO('f', 17) | UPPER_HALF), /* EXT4_IOC_SWAP_BOOT */
        CALL(FAIL(EPERM), ioctl, 0, TIOCSETD),
    };
    assert_verdicts(calls, ARRAY_LEN(calls));
}

static void the_limit_on_core_dumps_can_only_be_read(void **state)
{
    static const struct call calls[] = {
        CALL(FAIL(0), setrlimit, RLIMIT_CORE, 8),
        CALL(FAIL(0), prlimit64, 0, RLIMIT_CORE, 8),
        CALL(FAIL(0), prlimit64, 0, RLIMIT_CORE, UPPER_HALF),
        CALL(FAIL(0), prlimit64, 0, RLIMIT_CORE | UPPER_HALF, 8),
        CALL(ALLOW, prlimit64, 0, RLIMIT_CORE, 0, 8),
        CALL(ALLOW, prlimit64, 0, RLIMIT_NOFILE, 8),
        CALL(ALLOW, setrlimit, RLIMIT_NOFILE, 8),
    };
    assert_verdicts(calls, ARRAY_LEN(calls));
}

static void the_agent_is_asked_about_cpus_only_if_the_host_lacks_some(void **state)
{
    static const struct call call = CALL(ALLOW, sched_getaffinity, 0);
    assert_int_equal(verdict_on(&call.data, false), ALLOW);
    assert_int_equal(verdict_on(&call.data, true), SECCOMP_RET_USER_NOTIF);
}

/* Unfiltered, the first would succeed and the second give EINVAL. */
static void the_kernel_agrees(void **state)
{
    auto_buf code = {0};
    container_filter_compile(false, &code);
    struct sock_fprog program = {(unsigned short)(code.len / sizeof(struct sock_filter)),
                                 (void *)code.data};
    pid_t child = fork();
    if (child == 0) {
        bool agrees = prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
                      prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program) == 0 &&
                      syscall(SYS_unshare, 0L) < 0 && errno == EPERM &&
                      socket(AF_PACKET, -1, 0) < 0 && errno == EAFNOSUPPORT &&
                      socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
        syscall(SYS_exit_group, (long)!agrees);
    }
    assert_int_equal(exit_code_of(child), 0);
}

RUN_TESTS(TEST(the_kernels_wider_parts_are_closed),
          TEST(other_numberings_and_later_calls_get_nowhere),
          TEST(only_the_usual_sockets_can_be_made),
          TEST(ext4s_own_requests_and_line_disciplines_are_refused),
          TEST(the_limit_on_core_dumps_can_only_be_read),
          TEST(the_agent_is_asked_about_cpus_only_if_the_host_lacks_some), TEST(the_kernel_agrees))
