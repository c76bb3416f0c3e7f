/* Firecracker's virtual hardware, and where its jail has the files for that. */
#pragma once

#include "engine/machine.h"

#define FIRECRACKER_KERNEL "/boot/vmlinux"
#define FIRECRACKER_INITRAMFS "/boot/initramfs"
#define FIRECRACKER_MEMORY "/memory"

/* A drive's file is FIRECRACKER_DISKS and its id. A save records these paths. */
#define FIRECRACKER_DISKS "/disks/"
#define FIRECRACKER_IMAGE "image"
#define FIRECRACKER_MODULES "modules"
#define FIRECRACKER_SLOT "slot%u"

/* What to PUT before a boot, in order: each a pair of path and body. */
json_t *firecracker_config(const struct machine_spec *spec, bool will_save);
