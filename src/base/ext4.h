/* A mounted workspace or drive, for whoever writes it out: a microVM's agent, or else the keeper.
 */
#pragma once

#include <sys/ioctl.h>

#include "base/error.h"

/* From linux/fs.h, which clashes with sys/mount.h. */
#define EXT4_FREEZE _IOWR('X', 119, int)
#define EXT4_THAW _IOWR('X', 120, int)

/* A new disk reads as zeros, so nothing has to initialise it in the background. */
#define EXT4_OPTIONS "discard,noinit_itable,no_prefetch_block_bitmaps"

struct ext4 {
    int folder_fd, device_fd;
    char device[16];         /* its name in /sys/block */
    uint64_t sectors_before; /* what ext4_sectors_changed gave before the mount */
    int write_error;         /* the last, as errno */
    bool is_error_told;
};

uint64_t ext4_sectors_changed(const struct ext4 *disk);

/*
 * Writes it out, and trims it if much has changed. The `discard` option frees blocks piece by piece
 * and in the background, but a layer can give back only whole clusters, and a stop cannot wait.
 */
void ext4_flush(struct ext4 *disk);

/* Fails, once, if data could not be written. A freeze does not tell of that. */
int ext4_check_writes(struct ext4 *disk, struct error *err);
