#include "jail/ids.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/io.h"
#include "base/process.h"

/* A range is the bytes of the same numbers in the lock's file. */
static int lock_range(uid_t base, struct id_range *range, struct error *err)
{
    uint32_t start;
    random_fill(&start, sizeof start);
    for (uint32_t i = 0; i < ID_RANGES; i++) {
        range->first = base + (start + i) % ID_RANGES * ID_RANGE_SIZE;
        struct flock lock = {F_WRLCK, .l_start = range->first, .l_len = ID_RANGE_SIZE};
        if (fcntl(range->lock_fd, F_OFD_SETLK, &lock) == 0)
            return 0;
        if (errno != EAGAIN && errno != EACCES)
            return fail_internal(err, "reserve user ids: %m");
    }
    return fail_internal(err, "all %d ranges of user ids are taken", ID_RANGES);
}

/* With raw calls, since libc's would change every thread. */
int id_assume(uid_t id)
{
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 ||
        syscall(SYS_setresgid, -1, id, -1) < 0)
        return -1;
    return (int)syscall(SYS_setresuid, -1, id, -1);
}

/*
 * The kernel charges a namespace's processes, watches and signals to whoever made it, so that is
 * not the host's root. Tells errno, and lasts until the parent hangs up.
 */
static _Noreturn void make_namespace(uid_t owner, int link)
{
    bool is_made = id_assume(owner) == 0 && unshare(CLONE_NEWUSER) == 0 &&
                   file_set("/proc/sys/user/max_user_namespaces", "0") == 0;
    int cause = is_made ? 0 : errno;
    io_write_all(link, bytes_of(&cause, sizeof cause), NO_DEADLINE);
    io_receive_fd(link, &cause, sizeof cause, &(int){0});
    _exit(0);
}

static int map_and_open(pid_t child, int link, struct id_range *range)
{
    int cause = ECHILD;
    io_receive_fd(link, &cause, sizeof cause, &(int){0});
    errno = cause;
    const char *map = PATH("0 %u %d", range->first, ID_RANGE_SIZE);
    if (cause || file_set(PATH("/proc/%d/uid_map", child), map) < 0 ||
        file_set(PATH("/proc/%d/gid_map", child), map) < 0)
        return -1;
    return range->namespace_fd = open(PATH("/proc/%d/ns/user", child), O_RDONLY | O_CLOEXEC);
}

int id_range_open(const char *lock_path, uid_t base, struct id_range *ret, struct error *err)
{
    *ret = (struct id_range){.lock_fd = open(lock_path, O_RDWR | O_CLOEXEC), .namespace_fd = -1};
    if (ret->lock_fd < 0)
        return fail_internal(err, "open %s: %m", lock_path);
    if (lock_range(base, ret, err) < 0)
        return -1;
    auto_fd ours = -1;
    auto_fd theirs = -1;
    pid_t child = io_socket_pair(&ours, &theirs) < 0 ? -1 : fork();
    if (child == 0) {
        fd_drop(&ours);
        make_namespace(ret->first, theirs);
    }
    fd_drop(&theirs);
    int result = child < 0 || map_and_open(child, ours, ret) < 0
                     ? fail_internal(err, "make a user namespace: %m")
                     : 0;
    fd_drop(&ours);
    if (child > 0)
        process_wait(child);
    return result;
}
