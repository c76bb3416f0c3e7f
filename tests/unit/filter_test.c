/* The arguments make each call harmless, so a filter that lets one through changes only errno. */
#include "unit.h"

#include <linux/filter.h>
#include <linux/if_tun.h>
#include <linux/kvm.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "jail/filter.h"

struct call {
    const char *name;
    long number;
    long args[5];
};

/* clang-format off */
#define CALL(name, ...) {#name "(" #__VA_ARGS__ ")", SYS_##name, {__VA_ARGS__}}
/* clang-format on */

/* Makes the call in a filtered child. Returns its result, or minus its errno. */
static long filtered(enum jail_role role, const struct call *call)
{
    struct error err;
    auto_buf code = {0};
    assert_ok(filter_compile(role, &code, &err));
    struct sock_fprog program = {(unsigned short)(code.len / sizeof(struct sock_filter)),
                                 (void *)code.data};
    long *shared =
        mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(shared != MAP_FAILED, "mmap: %m");

    pid_t child = fork();
    if (child == 0) {
        if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ||
            prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program) < 0)
            _exit(1);
        const long *args = call->args;
        long result = syscall(call->number, args[0], args[1], args[2], args[3], args[4], 0L);
        *shared = result < 0 ? -errno : result;
        /* Not _exit, before which the sanitizers make calls of their own. */
        syscall(SYS_exit_group, 0L);
    }
    assert_int_equal(exit_code_of(child), 0);
    long result = *shared;
    munmap(shared, sizeof(long));
    return result;
}

static void ways_out_are_closed(void **state)
{
    static const struct call calls[] = {
        CALL(socket, -1),
        CALL(socketpair, -1),
        CALL(connect, -1),
        CALL(fork, 0),
        CALL(clone, SIGCHLD),
        CALL(clone, CLONE_THREAD | CLONE_NEWUSER),
        CALL(clone3, 0),
        CALL(flock, -1),
        CALL(fcntl, -1, F_SETLK),
        CALL(fcntl, -1, F_OFD_SETLK),
        CALL(fchmod, -1),
        CALL(fchown, -1),
        CALL(ptrace, -1),
        CALL(mount, 0),
        CALL(unshare, 0),
        CALL(setns, -1),
        CALL(chroot, 0),
        CALL(kill, INT_MAX, 0),
        CALL(ioctl, -1, TIOCSTI),
        CALL(prctl, PR_SET_DUMPABLE, -1),
        CALL(madvise, 0, 0, MADV_REMOVE),
        CALL(bpf, -1),
        CALL(io_uring_setup, 0),
        CALL(unlinkat, -1),
        CALL(symlink, 0),
        CALL(mknod, 0),
    };
    static const struct call opens[] = {CALL(open, 0), CALL(openat, -1, 0, O_WRONLY)};
    for (enum jail_role role = JAIL_VMM; role <= JAIL_GATEWAY; role++) {
        for (EACH(call, calls)) {
            long result = filtered(role, call);
            check(result == -ENOSYS, "%s gave %ld", call->name, result);
        }
        for (EACH(call, opens))
            check(filtered(role, call) == (role == JAIL_FIRECRACKER ? -EFAULT : -ENOSYS), "%s",
                  call->name);
    }
}

static void what_a_vmm_needs_reaches_the_kernel(void **state)
{
    static const struct call calls[] = {
        CALL(read, -1),
        CALL(fsync, -1),
        CALL(fcntl, -1, F_GETFL),
        CALL(ioctl, -1, FIONBIO),
    };
    for (EACH(call, calls))
        check(filtered(JAIL_VMM, call) == -EBADF, "%s was filtered", call->name);
    /* The kernel refuses a thread that shares no signal handlers. */
    assert_int_equal(filtered(JAIL_VMM, &(struct call)CALL(clone, CLONE_THREAD)), -EINVAL);
}

static void kvm_is_open_only_when_asked_for(void **state)
{
    static const struct call run = CALL(ioctl, -1, KVM_RUN);
    assert_int_equal(filtered(JAIL_VMM, &run), -ENOSYS);
    assert_int_equal(filtered(JAIL_VMM_WITH_KVM, &run), -EBADF);
    assert_int_equal(filtered(JAIL_FIRECRACKER, &run), -EBADF);
    assert_int_equal(filtered(JAIL_DISK_SERVER, &run), -ENOSYS);
}

static void a_gateway_cannot_aim_a_socket_elsewhere(void **state)
{
    static const struct call closed[] = {
        CALL(sendto, -1, 0, 0, MSG_FASTOPEN, 1),
        CALL(sendmsg, -1),
        CALL(sendmmsg, -1),
        CALL(bind, -1),
        CALL(listen, -1),
        CALL(setsockopt, -1, SOL_SOCKET, SO_BINDTODEVICE),
        CALL(setsockopt, -1, SOL_PACKET, SO_LINGER),
        CALL(ioctl, -1, SIOCGIFCONF),
        CALL(ftruncate, -1),
    };
    static const struct call open[] = {CALL(sendto, -1),
                                       CALL(setsockopt, -1, SOL_SOCKET, SO_LINGER)};
    for (EACH(call, closed))
        check(filtered(JAIL_GATEWAY, call) == -ENOSYS, "%s got through", call->name);
    for (EACH(call, open))
        check(filtered(JAIL_GATEWAY, call) == -EBADF, "%s was filtered", call->name);
}

/* RLIMIT_FSIZE does not bound blocks that lie past a file's end. */
static void room_cannot_be_taken_past_the_file_size_limit(void **state)
{
    static const struct call take = CALL(fallocate, -1, FALLOC_FL_KEEP_SIZE);
    static const struct call zero = CALL(fallocate, -1, FALLOC_FL_KEEP_SIZE | FALLOC_FL_ZERO_RANGE);
    static const struct call punch =
        CALL(fallocate, -1, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE);
    assert_int_equal(filtered(JAIL_VMM, &take), -ENOSYS);
    assert_int_equal(filtered(JAIL_VMM, &zero), -ENOSYS);
    assert_int_equal(filtered(JAIL_VMM, &punch), -EBADF);
}

static long filtered_open(const char *path, int flags)
{
    return filtered(JAIL_VMM, &(struct call)CALL(openat, AT_FDCWD, (long)path, flags));
}

static void a_plain_read_write_open_yields_descriptor_0(void **state)
{
    assert_int_equal(filtered_open("missing", O_RDWR), 0);
    assert_int_equal(filtered_open("missing", O_RDWR | O_CLOEXEC), -ENOENT);
    assert_int_equal(filtered_open("missing", O_RDONLY), -ENOENT);
    assert_int_equal(filtered_open("missing", O_RDWR | O_CREAT), -ENOSYS);
    assert_false(file_exists("missing"));
}

/* Its releases use musl, which opens with flags of its own, and the time zone without blocking. */
static void firecracker_gets_its_tap_as_descriptor_0_and_nothing_else_so(void **state)
{
    enum {
        MUSL_LARGEFILE = 0100000,
        TAP = O_RDWR | O_NONBLOCK | O_CLOEXEC
    };
    const long path = (long)"missing";
    const struct {
        struct call call;
        long result;
    } cases[] = {
        {CALL(openat, AT_FDCWD, path, TAP), 0},
        {CALL(open, path, TAP | MUSL_LARGEFILE), 0},
        {CALL(ioctl, -1, TUNSETIFF), 0},
        {CALL(open, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), -ENOSYS},
        {CALL(open, path, O_RDWR | O_CLOEXEC), -ENOENT},
        {CALL(ioctl, -1, TUNSETOFFLOAD), -EBADF},
        {CALL(ioctl, -1, TUNSETPERSIST), -ENOSYS},
        {CALL(socket, AF_INET, -1), -ENOSYS},
        {CALL(socket, AF_UNIX, -1), -EINVAL},
    };
    for (EACH(it, cases))
        check(filtered(JAIL_FIRECRACKER, &it->call) == it->result, "%s", it->call.name);
}

RUN_TESTS(TEST(ways_out_are_closed), TEST(what_a_vmm_needs_reaches_the_kernel),
          TEST(kvm_is_open_only_when_asked_for), TEST(a_gateway_cannot_aim_a_socket_elsewhere),
          TEST(room_cannot_be_taken_past_the_file_size_limit),
          TEST_IN_SCRATCH(a_plain_read_write_open_yields_descriptor_0),
          TEST_IN_SCRATCH(firecracker_gets_its_tap_as_descriptor_0_and_nothing_else_so))
