/*
 * A file system that stays frozen holds its processes beyond any signal, until the host reboots. So
 * a child freezes it, and thaws it when its socket ends, which the keeper's death does too.
 */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/process.h"
#include "engine/container_parts.h"

#define THAW_MS 1000

/* With no other descriptor, since some hold locks that others wait for. */
static _Noreturn void hold_frozen(int folder_fd, int link)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(folder_fd, 0);
    dup2(link, 1);
    close_range(2, ~0U, 0);
    int cause = ioctl(0, EXT4_FREEZE, 0) < 0 ? errno : 0;
    io_write_all(1, bytes_of(&cause, sizeof cause), NO_DEADLINE);
    io_wait(1, POLLIN, NO_DEADLINE);
    _exit(cause == 0 && ioctl(0, EXT4_THAW, 0) < 0);
}

int container_freeze(struct machine *machine, unsigned slot, int64_t deadline, struct error *err)
{
    struct container *container = machine->container;
    struct ext4 *disk = &container->disks[slot].ext4;
    HOLD(&container->lock);
    if (disk->folder_fd < 0)
        return fail_internal(err, "no such disk is mounted");
    auto_fd theirs = -1;
    if (io_socket_pair(&container->freezer_fd, &theirs) < 0 || (container->freezer = fork()) < 0)
        return fail_internal(err, "prepare to freeze a disk: %m");
    if (container->freezer == 0)
        hold_frozen(disk->folder_fd, theirs);
    container->frozen_slot = slot;
    fd_drop(&theirs);
    int cause;
    if (io_wait(container->freezer_fd, POLLIN, deadline) < 0 ||
        read(container->freezer_fd, &cause, sizeof cause) != sizeof cause)
        return fail(err, 400, "sandbox_unresponsive", "the guest's disk did not freeze in time");
    return cause ? fail_internal(err, "flush a disk: %s", strerror(cause))
                 : ext4_check_writes(disk, err);
}

/* One whose freeze still waits thaws when that is over. */
void container_thaw_locked(struct container *container)
{
    fd_drop(&container->freezer_fd);
    auto_fd pidfd = container->freezer > 0 ? process_open(container->freezer) : -1;
    bool has_ended = pidfd >= 0 && io_wait(pidfd, POLLIN, deadline_in(THAW_MS)) == 0;
    /* It may have been killed. */
    if (has_ended && process_wait(container->freezer) != 0)
        ioctl(container->disks[container->frozen_slot].ext4.folder_fd, EXT4_THAW, 0);
    container->freezer = 0;
}

void container_thaw(struct machine *machine)
{
    HOLD(&machine->container->lock);
    container_thaw_locked(machine->container);
}
