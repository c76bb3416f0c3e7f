/* The sandbox's ext4 file systems: its workspace and its drives, each in a slot of wire/agent.h. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Returns its top folder, which stays ours, or -1. */
int volume_mount(uint32_t slot, const char *path, bool read_only, struct error *err);

/* Lets go of one whose mount is about to vanish, and then makes sure that it has. */
void volume_forget(uint32_t slot);
int volume_check_unused(uint32_t slot, struct error *err);

/* Each takes the payload of its request. */
int volume_mount_drive(struct bytes request, struct error *err);
int volume_flush(struct bytes request, struct error *err);
int volume_freeze(struct bytes request, struct error *err);
int volume_thaw(struct bytes request, struct error *err);

void volumes_thaw_all(void);

/* Leaves each complete on its disk, with nothing for the journal to replay. */
int volumes_close(struct error *err);
