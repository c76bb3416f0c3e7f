/*
 * The host's kernel mounts a container's disks, so it must get none whose bytes a guest or a client
 * chose. Each fails with 400 disk_needs_microvm, and names the way across.
 */
#pragma once

#include "core/isolation.h"
#include "storage/chains.h"

int mountable_check_snapshot(enum isolation isolation, const struct snapshot *snapshot,
                             const struct chain *chain, struct error *err);
int mountable_check_drive(enum isolation isolation, const struct drive *drive,
                          const struct chain *chain, struct error *err);
int mountable_check_image(enum isolation isolation, const struct image *image, struct error *err);
