/* Serves a volume as the one file of a FUSE mount, for a loop device to read and write. */
#pragma once

#include "disk/volume.h"

/* Answers one request, if the device has one. Returns -1 once the mount is gone. */
int fuse_serve(int device_fd, struct volume *volume);
