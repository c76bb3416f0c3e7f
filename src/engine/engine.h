/* What an engine provides. Callers use engine/machine.h, and never learn which engine runs. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct machine;
struct machine_spec;

struct engine {
    const char *name;
    bool emulated;

    /* Appends all that decides whether a saved machine can be restored as `spec`. */
    void (*describe)(const struct machine_spec *spec, struct buf *out);

    /* Guest memory is written through to `memory_fd`, or is anonymous if that is -1. */
    int (*boot)(struct machine *machine, const char *initramfs, int memory_fd, struct error *err);
    /* Pauses the machine, and appends its state apart from memory. */
    int (*save)(struct machine *machine, struct buf *state, struct error *err);

    /* Starts a VMM on a private mapping of the read-only `memory_fd`, and does not wait for it. */
    int (*spawn_clone)(struct machine *machine, int memory_fd, struct error *err);
    /* Loads saved state into that VMM, which stays paused. */
    int (*restore)(struct machine *machine, struct bytes state, struct error *err);

    /* Fills a slot with qcow2 layers, bottom first. The last is written if the slot is writable;
     * none empty it. */
    int (*attach)(struct machine *machine, unsigned slot, const int *layers, size_t count,
                  struct error *err);
    /* Puts a new top on a slot. The old one is read through `reader`, and its descriptor closed. */
    int (*cover)(struct machine *machine, unsigned slot, int top, int reader, struct error *err);

    int (*pause)(struct machine *machine, struct error *err);
    int (*resume)(struct machine *machine, struct error *err);
};

extern const struct engine engine_qemu_kvm, engine_qemu_emulated;

const struct engine *engine_named(const char *name);
