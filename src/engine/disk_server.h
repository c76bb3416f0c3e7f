/*
 * Shows a machine's slots as raw files, over FUSE, to a VMM that cannot read qcow2. The server is a
 * jailed QEMU with no machine: qemu-storage-daemon could open layers only by name. It has the same
 * block nodes as a QEMU that runs a guest, so engine/qemu_disks.h drives it too.
 */
#pragma once

#include "engine/machine.h"

/* Each slot has a FUSE device, whose file the VMM's jail has mounted. Does not wait. */
int disk_server_spawn(struct machine *machine, const int devices[AGENT_SLOTS], int console_fd,
                      struct error *err);

/* Until this has returned, whoever touches one of the files waits. */
int disk_server_export(struct machine *machine, struct error *err);
