#include "base/ext4.h"

#include <inttypes.h>
#include <sys/vfs.h>

#include <linux/fs.h>

#include "base/file.h"

/* As disk/workspace.c formats it. */
#define BLOCK (4 * KIB)
#define GROUP (8 * BLOCK * BLOCK)
#define CLUSTER (64 * KIB)
#define DESCRIPTOR_SIZE 64
#define FLAGS_OFFSET 18
#define NEVER_USED 2

#define WORTHWHILE_SECTORS (8 * MIB / 512)

/* Of the fields in a block device's stat file. */
enum {
    SECTORS_WRITTEN = 6,
    SECTORS_DISCARDED = 13
};

uint64_t ext4_sectors_changed(const struct ext4 *disk)
{
    auto_buf text = {0};
    if (file_read(PATH("/sys/block/%s/stat", disk->device), KIB, &text) < 0)
        return disk->sectors_before;
    char *at = text.data;
    uint64_t sectors = 0;
    for (int i = 0; i <= SECTORS_DISCARDED; i++) {
        uint64_t field = strtoumax(at, &at, 10);
        sectors += i == SECTORS_WRITTEN || i == SECTORS_DISCARDED ? field : 0;
    }
    return sectors;
}

static void trim(int folder_fd, int device_fd)
{
    struct statfs size;
    if (fstatfs(folder_fd, &size) < 0)
        return;
    /* Its own tables are left out of that size. Groups that are not there fail to be trimmed. */
    size_t groups = (size_t)(size.f_blocks / 8 * 9 * BLOCK / GROUP + 1);
    auto_free uint8_t *table = must(calloc(groups, DESCRIPTOR_SIZE));
    if (pread(device_fd, table, groups * DESCRIPTOR_SIZE, BLOCK) < 0)
        return;
    /* To trim a group that was never used would only make the host note that it is empty. */
    for (size_t i = 0; i < groups; i++)
        if (!(table[i * DESCRIPTOR_SIZE + FLAGS_OFFSET] & NEVER_USED) &&
            ioctl(folder_fd, FITRIM, &(struct fstrim_range){i * GROUP, GROUP, CLUSTER}) < 0)
            return;
}

static void write_out(struct ext4 *disk)
{
    if (syncfs(disk->folder_fd) == 0)
        return;
    disk->write_error = errno;
    disk->is_error_told = false;
}

void ext4_flush(struct ext4 *disk)
{
    write_out(disk);
    if (ext4_sectors_changed(disk) - disk->sectors_before >= WORTHWHILE_SECTORS)
        trim(disk->folder_fd, disk->device_fd);
}

int ext4_check_writes(struct ext4 *disk, struct error *err)
{
    write_out(disk);
    if (!disk->write_error || disk->is_error_told)
        return 0;
    disk->is_error_told = true;
    return fail_internal(err, "some writes never reached a disk: %s", strerror(disk->write_error));
}
