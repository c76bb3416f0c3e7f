/* From a chain of layers to a block device of the host, and back. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "disk/qcow2.h"
#include "disk/server.h"
#include "engine/container_parts.h"

/* It may have a whole disk's writes to commit. */
#define ANSWER_MS 120000
#define UNMOUNT_MS 30000

/* From linux/ext4.h, which older headers lack. */
#define EXT4_SHUT_DOWN _IOR('X', 125, uint32_t)
#define WITHOUT_WRITING 2

_Static_assert(AGENT_SLOTS <= BLOCK_SLOTS, "the block server has every slot");

int container_spawn_block_server(struct machine *machine, int console_fd, struct error *err)
{
    /* On v1, to free a cgroup's memory waits for its writes, and so for this very process. */
    struct cgroup parent = machine->spec.parent_cgroup;
    *parent.dirs[CGROUP_MEMORY] = '\0';
    struct cgroup_limits limits = {.cpu_percent = 100, .tasks = 1};
    if (cgroup_create(&parent, DISK_SERVER_CGROUP(machine->name), &limits,
                      &machine->disk_server.cgroup, err) < 0)
        return -1;
    auto_fd theirs = -1;
    if (io_socket_pair(&machine->control_fd, &theirs) < 0)
        return fail_internal(err, "create the block server's socket: %m");
    struct jail_spec jail = {
        .role = JAIL_BLOCK_SERVER,
        .program = SELF_EXECUTABLE,
        .argv = (char *[]){"sandlot", BLOCK_SERVER, NULL},
        .fds = (int[]){console_fd, console_fd, console_fd, [BLOCK_SERVER_FD] = theirs},
        .fd_count = BLOCK_SERVER_FD + 1,
        .uid_base = (uid_t)machine->spec.uid_base,
        .file_size_max = qcow2_file_size_max(machine->spec.disk_bytes),
    };
    return machine_spawn_in(machine, &machine->disk_server, &jail, err);
}

static int ask(struct machine *machine, struct block_request request, int passed, struct error *err)
{
    int64_t deadline = deadline_in(ANSWER_MS);
    int fd = machine->control_fd;
    struct bytes bytes = bytes_of(&request, sizeof request);
    if ((passed < 0 ? io_write_all(fd, bytes, deadline) : io_send_fd(fd, bytes, passed, deadline)) <
        0)
        return fail_internal(err, "reach the block server: %m");
    struct error answer = {0};
    if (request.operation != BLOCK_LAYER &&
        (io_wait(fd, POLLIN, deadline) < 0 || read(fd, &answer, sizeof answer) != sizeof answer))
        return fail_internal(err, "the block server did not answer");
    answer.message[sizeof answer.message - 1] = '\0';
    text_make_printable(answer.message);
    return answer.status == 0 ? 0 : fail_internal(err, "%s", answer.message);
}

/* Ours is the file system's last user, unless something of the host's has looked into it. */
static int release(struct machine *machine, unsigned slot, struct error *err)
{
    struct container_disk *disk = &machine->container->disks[slot];
    if (disk->loop.fd < 0)
        return 0;
    fd_drop(&disk->ext4.folder_fd);
    int result = loop_await_unmount(&disk->loop, deadline_in(UNMOUNT_MS)) < 0
                     ? fail_internal(err, "unmount a disk: %m")
                     : 0;
    fd_drop(&disk->loop.fd);
    return result | ask(machine, (struct block_request){BLOCK_RELEASE, slot}, -1, err);
}

int container_attach(struct machine *machine, unsigned slot, const int *layers, size_t count,
                     struct error *err)
{
    HOLD(&machine->container->lock);
    struct container_disk *disk = &machine->container->disks[slot];
    int released = release(machine, slot, err);
    if (released < 0 || count == 0)
        return released;
    disk->is_writable = AGENT_SLOT_IS_WRITABLE(slot);
    auto_fd device = open("/dev/fuse", O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (device < 0)
        return fail_internal(err, "open /dev/fuse: %m");
    auto_fd mount = container_open_fuse(device, err);
    if (mount < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (ask(machine, (struct block_request){BLOCK_LAYER}, layers[i], err) < 0)
            return -1;
    if (ask(machine, (struct block_request){BLOCK_SERVE, slot, disk->is_writable}, device, err) < 0)
        return -1;
    /* With the server as its only holder, the server's death fails all that waits for it. */
    fd_drop(&device);
    auto_fd file = open(PATH("/proc/self/fd/%d", mount),
                        (disk->is_writable ? O_RDWR : O_RDONLY) | O_DIRECT | O_CLOEXEC);
    /* Some kernels size a loop device by what they last heard of its file, at first nothing. */
    if (file < 0 || fstat(file, &(struct stat){0}) < 0 || loop_attach(file, &disk->loop) < 0)
        return fail_internal(err, "attach a disk to a loop device: %m");
    return 0;
}

int container_cover(struct machine *machine, unsigned slot, int top, int reader, struct error *err)
{
    HOLD(&machine->container->lock);
    if (ask(machine, (struct block_request){BLOCK_LAYER}, reader, err) < 0)
        return -1;
    return ask(machine, (struct block_request){BLOCK_COVER, slot}, top, err);
}

static bool is_written(const struct container_disk *disk)
{
    return disk->is_writable && disk->ext4.folder_fd >= 0;
}

void container_flush(struct machine *machine, unsigned slot)
{
    HOLD(&machine->container->lock);
    if (is_written(&machine->container->disks[slot]))
        ext4_flush(&machine->container->disks[slot].ext4);
}

static int complete(struct container_disk *disk, struct error *err)
{
    ext4_flush(&disk->ext4);
    /* A session that has lost a write at any time does not end as if it were whole. */
    disk->ext4.is_error_told = false;
    return ext4_check_writes(&disk->ext4, err);
}

int container_close(struct machine *machine, bool keeps_workspace, struct error *err)
{
    struct container_disk *disks = machine->container->disks;
    /* From before the thaw, or a seal could freeze the disk again, or take it for frozen. */
    HOLD(&machine->container->lock);
    /* A process that waits for a frozen disk cannot end. */
    container_thaw_locked(machine->container);
    if (machine->vmm.pid > 0)
        kill(machine->vmm.pid, SIGKILL);
    if (!keeps_workspace && is_written(&disks[AGENT_WORKSPACE])) {
        ioctl(disks[AGENT_WORKSPACE].ext4.folder_fd, EXT4_SHUT_DOWN, &(uint32_t){WITHOUT_WRITING});
        disks[AGENT_WORKSPACE].is_writable = false;
    }
    /* Nor can one that waits for a block server that hangs. */
    if (machine->vmm.pid > 0 && io_wait(machine->vmm.pidfd, POLLIN, deadline_in(ANSWER_MS)) < 0)
        machine_reap(&machine->disk_server);
    machine_reap(&machine->vmm);
    int result = 0;
    for (unsigned slot = 0; slot < AGENT_SLOTS; slot++) {
        if (is_written(&disks[slot]))
            result |= complete(&disks[slot], err);
        result |= release(machine, slot, result < 0 ? &(struct error){0} : err);
    }
    machine_reap(&machine->disk_server);
    return result;
}
