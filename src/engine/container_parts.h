/* What the files of the container engine share. */
#pragma once

#include "base/ext4.h"
#include "base/thread.h"
#include "disk/loop.h"
#include "engine/machine.h"
#include "jail/container.h"
#include "jail/ids.h"

/* A chain, as a file that the block server serves, as a loop device, and as ext4. */
struct container_disk {
    struct loop loop; /* its fd is -1 for an empty slot */
    struct ext4 ext4; /* its folder_fd is -1 unless it is mounted */
    bool is_writable;
};

struct container {
    struct id_range ids;
    int image_fd, own_uts_fd;

    /* A live seal and the session's end can come at once. */
    pthread_mutex_t lock;
    struct container_disk disks[AGENT_SLOTS];
    pid_t freezer;
    int freezer_fd;
    unsigned frozen_slot;
};

/* container_view.c: the CPUs, and the files that tell the guest its own size. */
struct container_view {
    struct jail_text texts[10];
    struct buf cpuinfo, stat, meminfo, boot_id, cpu_list, possible_cpus;
};

void container_view_make(const struct machine *machine, struct container_view *view,
                         struct jail_container *into);
void container_view_free(struct container_view *view);

/* container_disks.c */
int container_spawn_block_server(struct machine *machine, int console_fd, struct error *err);
int container_attach(struct machine *machine, unsigned slot, const int *layers, size_t count,
                     struct error *err);
int container_cover(struct machine *machine, unsigned slot, int top, int reader, struct error *err);
void container_flush(struct machine *machine, unsigned slot);
int container_close(struct machine *machine, bool keeps_workspace, struct error *err);

/* container_freeze.c */
int container_freeze(struct machine *machine, unsigned slot, int64_t deadline, struct error *err);
void container_thaw(struct machine *machine);
void container_thaw_locked(struct container *container);

/* container_mounts.c: the first two return a mount that is attached nowhere. */
int container_open_fuse(int device_fd, struct error *err);
int container_open_image(struct machine *machine, struct error *err);
int container_mount_root(struct machine *machine, const char *overlay_options, struct error *err);
int container_mount_drive(struct machine *machine, const struct drive_order *order,
                          struct error *err);
