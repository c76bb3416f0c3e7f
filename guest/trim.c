#include "trim.h"

#include <inttypes.h>
#include <sys/ioctl.h>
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

static bool has_changed_much(char letter)
{
    auto_buf text = {0};
    if (file_read(PATH("/sys/block/vd%c/stat", letter), KIB, &text) < 0)
        return false;
    char *at = text.data;
    uintmax_t sectors = 0;
    for (int i = 0; i <= SECTORS_DISCARDED; i++) {
        uintmax_t field = strtoumax(at, &at, 10);
        sectors += i == SECTORS_WRITTEN || i == SECTORS_DISCARDED ? field : 0;
    }
    return sectors >= WORTHWHILE_SECTORS;
}

void trim_freed_space(int folder_fd, int device_fd, char letter)
{
    struct statfs size;
    if (!has_changed_much(letter) || fstatfs(folder_fd, &size) < 0)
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
