#include "volumes.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/ext4.h"
#include "base/file.h"
#include "container.h"
#include "splices.h"
#include "wire/agent.h"

struct volume {
    bool is_writable, is_frozen;
    struct ext4 disk;
};

static struct volume volumes[AGENT_SLOTS];

#define DEVICE(slot) PATH(AGENT_SLOT_DEVICE_FORMAT, AGENT_SLOT_LETTER(slot))

int volume_mount(uint32_t slot, const char *path, bool read_only, struct error *err)
{
    struct ext4 *disk = &volumes[slot].disk;
    unsigned long flags = MS_NOATIME | (read_only ? MS_RDONLY : 0);
    if (mount(DEVICE(slot), path, "ext4", flags, EXT4_OPTIONS) < 0 ||
        (disk->folder_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_internal(err, "mount %s: %m", slot == AGENT_WORKSPACE ? "the workspace" : path);
    volumes[slot].is_writable = !read_only;
    snprintf(disk->device, sizeof disk->device, "vd%c", AGENT_SLOT_LETTER(slot));
    /* At once, since the guest may remove its nodes. */
    disk->device_fd = open(DEVICE(slot), O_RDONLY | O_CLOEXEC);
    /* One whose journal had to be replayed is on a writable disk. */
    if (read_only)
        ioctl(disk->device_fd, BLKROSET, &(int){1});
    return disk->folder_fd;
}

void volume_forget(uint32_t slot)
{
    fd_drop(&volumes[slot].disk.folder_fd);
    fd_drop(&volumes[slot].disk.device_fd);
    volumes[slot] = (struct volume){0};
}

int volume_check_unused(uint32_t slot, struct error *err)
{
    auto_fd fd = open(DEVICE(slot), O_RDONLY | O_EXCL | O_CLOEXEC);
    return fd < 0 || ioctl(fd, BLKFLSBUF) < 0 ? fail_internal(err, "free a disk's slot: %m") : 0;
}

/* What is missing on the way belongs to the sandbox's user. */
static void make_mount_point(const char *path, uid_t uid, gid_t gid)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        const char *folder = PATH("%.*s", (int)(end - path), path);
        if (mkdir(folder, 0755) == 0 && chown(folder, uid, gid) < 0)
            return;
    }
}

/* Opening the file system is enough, so it is mounted nowhere. */
static int replay_journal(uint32_t slot, struct error *err)
{
    auto_fd context = fsopen("ext4", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", DEVICE(slot), 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return fail_internal(err, "read a drive's file system: %m");
    fd_drop(&context);
    return file_sync(DEVICE(slot)) < 0 ? fail_internal(err, "flush a drive: %m") : 0;
}

int volume_mount_drive(struct bytes request, struct error *err)
{
    uint32_t slot, flags, uid, gid;
    const char *path;
    if (!bytes_take_u32(&request, &slot) || !bytes_take_u32(&request, &flags) ||
        !bytes_take_u32(&request, &uid) || !bytes_take_u32(&request, &gid) ||
        !bytes_take_text(&request, &path) || slot >= AGENT_SLOTS)
        return fail_internal(err, "malformed request for a drive");
    make_mount_point(path, uid, gid);
    if (in_container)
        return 0;
    if (!*path)
        return replay_journal(slot, err);
    int fd = volume_mount(slot, path, flags & AGENT_DRIVE_READ_ONLY, err);
    if (fd >= 0 && flags == AGENT_DRIVE_NEW && (fchown(fd, uid, gid) < 0 || fsync(fd) < 0))
        return fail_internal(err, "hand %s to the user: %m", path);
    return MIN(fd, 0);
}

static struct volume *find_writable(struct bytes request, struct error *err)
{
    uint32_t slot;
    if (bytes_take_u32(&request, &slot) && slot < AGENT_SLOTS && volumes[slot].is_writable)
        return &volumes[slot];
    error_set(err, 500, "internal", "no such disk is mounted");
    return NULL;
}

/* EBUSY: someone in the guest froze it first, which flushed it as well. It is theirs to thaw. */
static int freeze(struct volume *volume, struct error *err)
{
    if (ioctl(volume->disk.folder_fd, EXT4_FREEZE, 0) == 0)
        volume->is_frozen = true;
    else if (errno != EBUSY)
        return fail_internal(err, "flush a disk: %m");
    return ext4_check_writes(&volume->disk, err);
}

static void thaw(struct volume *volume)
{
    if (volume->is_frozen)
        ioctl(volume->disk.folder_fd, EXT4_THAW, 0);
    volume->is_frozen = false;
}

int volume_flush(struct bytes request, struct error *err)
{
    struct volume *volume = find_writable(request, err);
    if (volume)
        ext4_flush(&volume->disk);
    return volume ? 0 : -1;
}

int volume_freeze(struct bytes request, struct error *err)
{
    struct volume *volume = find_writable(request, err);
    if (!volume || splices_interrupt(err) < 0)
        return -1;
    int result = freeze(volume, err);
    splices_release();
    return result;
}

int volume_thaw(struct bytes request, struct error *err)
{
    struct volume *volume = find_writable(request, err);
    if (volume)
        thaw(volume);
    return volume ? 0 : -1;
}

void volumes_thaw_all(void)
{
    for (size_t i = 0; i < AGENT_SLOTS; i++)
        thaw(&volumes[i]);
}

int volumes_close(struct error *err)
{
    int result = 0;
    for (struct volume *it = volumes; it < volumes + AGENT_SLOTS; it++) {
        if (!it->is_writable)
            continue;
        ext4_flush(&it->disk);
        /* A session that has lost a write at any time does not end as if it were whole. */
        it->disk.is_error_told = false;
        result |= freeze(it, err);
    }
    return result;
}
