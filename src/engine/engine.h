/* What an engine provides. Callers use engine/machine.h, and never learn which engine runs. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct machine;
struct machine_spec;

struct boot_order {
    const char *initramfs;
    /* A file of the memory's size, which holds it after each save; NULL if there will be none. */
    const char *memory;
    int64_t deadline;
};

struct drive_order {
    unsigned slot;
    uint32_t flags; /* enum agent_drive_flag */
    uid_t uid;
    gid_t gid;
    const char *path; /* empty to replay its journal, and mount nothing */
};

/*
 * For an engine whose guests have no kernel of their own, and so are started and never saved. The
 * host does for their agent what needs privilege.
 */
struct steward {
    int (*start)(struct machine *machine, const char *agent, struct error *err);
    int (*set_hostname)(struct machine *machine, const char *hostname, struct error *err);
    int (*mount_root)(struct machine *machine, const char *overlay_options, struct error *err);
    int (*mount_drive)(struct machine *machine, const struct drive_order *order, struct error *err);

    void (*flush)(struct machine *machine, unsigned slot);
    /* A thaw must follow, even after a failure. */
    int (*freeze)(struct machine *machine, unsigned slot, int64_t deadline, struct error *err);
    void (*thaw)(struct machine *machine);

    /* Ends the guest, and succeeds if its disks are complete. It may be called again. */
    int (*close)(struct machine *machine, bool keeps_workspace, struct error *err);
    void (*free)(struct machine *machine);
};

struct engine {
    const char *name;
    bool emulated;
    bool uses_vsock;               /* for the agent's stream, or else a serial port */
    const struct steward *steward; /* with it, only `attach` and `cover` below are there */

    /* Appends all that decides whether a saved machine can be restored as `spec`. */
    void (*describe)(const struct machine_spec *spec, struct buf *out);

    int (*boot)(struct machine *machine, const struct boot_order *order, struct error *err);
    /* Pauses the machine, and appends its state apart from memory. */
    int (*save)(struct machine *machine, struct buf *state, struct error *err);

    /* Starts a VMM that can read the file `memory` and never write it, and does not wait for it. */
    int (*spawn_clone)(struct machine *machine, const char *memory, struct error *err);
    /* Loads saved state into that VMM, which stays paused. */
    int (*restore)(struct machine *machine, struct bytes state, struct error *err);

    /* Fills a slot with qcow2 layers, bottom first. The last is written if the slot is writable;
     * none empty it. */
    int (*attach)(struct machine *machine, unsigned slot, const int *layers, size_t count,
                  struct error *err);
    /* Puts a new top on a slot. The old one is read through `reader`, and its descriptor closed. */
    int (*cover)(struct machine *machine, unsigned slot, int top, int reader, struct error *err);

    /* NULL if only a save can pause it. */
    int (*pause)(struct machine *machine, struct error *err);
    int (*resume)(struct machine *machine, struct error *err);
};

extern const struct engine engine_firecracker, engine_qemu_kvm, engine_qemu_emulated,
    engine_container;

const struct engine *engine_named(const char *name);
