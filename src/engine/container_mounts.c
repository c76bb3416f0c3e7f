/*
 * The host's kernel mounts a container's disks, and shows them under the container's ids. So they
 * hold the ids that a microVM would write, and the overlay has the options that it has there.
 */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <linux/openat2.h>

#include "base/file.h"
#include "base/text.h"
#include "engine/container_parts.h"
#include "wire/layout.h"

/* `options` has commas between them. Returns -1 with errno. */
static int open_file_system(const char *type, const char *options, unsigned attributes)
{
    auto_fd context = fsopen(type, FSOPEN_CLOEXEC);
    auto_free char *copy = must(strdup(options));
    char *rest = copy;
    for (char *value; context >= 0 && (value = strsep(&rest, ","));) {
        const char *key = strsep(&value, "=");
        if (fsconfig(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0) < 0)
            return -1;
    }
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes | MOUNT_ATTR_NODEV);
}

static int show_under_guest_ids(const struct container *container, int mount)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP,
                                    .userns_fd = (uint64_t)container->ids.namespace_fd};
    return mount < 0 ? -1 : mount_setattr(mount, "", AT_EMPTY_PATH, &attributes, sizeof attributes);
}

int container_open_fuse(int device_fd, struct error *err)
{
    const char *options = PATH("fd=%d,rootmode=%o,user_id=0,group_id=0", device_fd, S_IFREG);
    int mount = open_file_system("fuse", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    return mount < 0 ? fail_internal(err, "mount a FUSE file: %m") : mount;
}

int container_open_image(struct machine *machine, struct error *err)
{
    struct container *container = machine->container;
    struct loop loop = {.fd = -1};
    container->image_fd = open(machine->spec.image, O_RDONLY | O_CLOEXEC);
    auto_fd mount =
        container->image_fd < 0 || loop_share(container->image_fd, &loop) < 0
            ? -1
            : open_file_system("squashfs", PATH("source=/dev/%s,ro", loop.name), MOUNT_ATTR_RDONLY);
    fd_drop(&loop.fd);
    if (show_under_guest_ids(container, mount) < 0)
        return fail_internal(err, "mount %s: %m", machine->spec.image);
    return fd_take(&mount);
}

/* The host's default for an error could be to panic. */
static int open_disk(struct container *container, unsigned slot, bool is_read_only)
{
    struct container_disk *disk = &container->disks[slot];
    disk->ext4 = (struct ext4){.folder_fd = -1, .device_fd = disk->loop.fd};
    TEXT_COPY(disk->ext4.device, disk->loop.name);
    disk->ext4.sectors_before = ext4_sectors_changed(&disk->ext4);
    const char *options = PATH("source=/dev/%s,%s,errors=remount-ro," EXT4_OPTIONS, disk->loop.name,
                               is_read_only ? "ro" : "rw");
    auto_fd mount = open_file_system("ext4", options,
                                     MOUNT_ATTR_NOATIME | (is_read_only ? MOUNT_ATTR_RDONLY : 0));
    if (show_under_guest_ids(container, mount) < 0 ||
        (disk->ext4.folder_fd = openat(mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return -1;
    return fd_take(&mount);
}

struct visit {
    struct machine *machine;
    int mount;
    const char *text;
};

/* From here on every path is the guest's, so this thread must load nothing by name. */
static int enter(const struct visit *visit)
{
    return unshare(CLONE_FS) < 0 ? -1 : setns(visit->machine->vmm.pidfd, CLONE_NEWNS);
}

static int attach_at(int mount, const char *path)
{
    struct open_how how = {O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
    auto_fd target = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return target < 0 ? -1
                      : move_mount(mount, "", target, "",
                                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

/* An overlay acts with the ids of whoever mounted it, which the workspace must be able to store. */
static int switch_root(void *context, struct error *err)
{
    static const char *const staged[] = {STAGED_MOUNTS};
    const struct visit *visit = context;
    if (enter(visit) < 0 || id_assume(visit->machine->container->ids.first) < 0 ||
        attach_at(visit->mount, WORKSPACE) < 0 ||
        mount("overlay", ROOT, "overlay", MS_NOATIME | MS_NODEV,
              PATH(OVERLAY_FORMAT, WORKSPACE, WORKSPACE, visit->text)) < 0)
        return fail_internal(err, "mount the root: %m");
    for (size_t i = 0; i < ARRAY_LEN(staged); i++)
        if (mount(staged[i], PATH(ROOT "%s", staged[i]), NULL, MS_MOVE, NULL) < 0)
            return fail_internal(err, "mount %s: %m", staged[i]);
    if (chdir(ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return fail_internal(err, "switch the root: %m");
    return 0;
}

int container_mount_root(struct machine *machine, const char *overlay_options, struct error *err)
{
    auto_fd mount = open_disk(machine->container, AGENT_WORKSPACE, false);
    if (mount < 0)
        return fail_internal(err, "mount the workspace: %m");
    return thread_run_apart(switch_root, &(struct visit){machine, mount, overlay_options}, err);
}

static int attach_drive(void *context, struct error *err)
{
    const struct visit *visit = context;
    if (enter(visit) < 0)
        return fail_internal(err, "enter the container: %m");
    return attach_at(visit->mount, visit->text) < 0 ? fail_input(err, "mount %s: %m", visit->text)
                                                    : 0;
}

int container_mount_drive(struct machine *machine, const struct drive_order *order,
                          struct error *err)
{
    struct container *container = machine->container;
    auto_fd mount = open_disk(container, order->slot, order->flags & AGENT_DRIVE_READ_ONLY);
    if (mount < 0)
        return fail_input(err, "read a drive's file system: %m");
    int folder = container->disks[order->slot].ext4.folder_fd;
    uid_t first = container->ids.first;
    if (order->flags == AGENT_DRIVE_NEW &&
        (fchown(folder, first + order->uid, first + order->gid) < 0 || fsync(folder) < 0))
        return fail_input(err, "hand %s to the user: %m", order->path);
    if (!*order->path)
        return 0;
    return thread_run_apart(attach_drive, &(struct visit){machine, mount, order->path}, err);
}
