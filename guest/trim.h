/*
 * The `discard` option gives freed blocks back in the background, and piece by piece. The host can
 * use only whole clusters, and a stop cannot wait for that work. So a disk is also trimmed.
 */
#pragma once

/* For the synced ext4 on /dev/vdLETTER. Does nothing unless much was written or freed. */
void trim_freed_space(int folder_fd, int device_fd, char letter);
