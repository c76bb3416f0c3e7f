/*
 * Container runtimes mount overlays of their own, and an overlay cannot be the upper layer of
 * another. So their data folders are links to the workspace's ext4 itself.
 */
#pragma once

#define RUNTIMES_DATA "/run/sandlot/data"

/* In the shim, for those folders that the image has nothing in. Returns -1 with errno. */
int runtimes_link_folders(void);

/* Mounts what the links lead to. A failure costs only those runtimes, so it is let pass. */
void runtimes_mount_data(const char *workspace);
