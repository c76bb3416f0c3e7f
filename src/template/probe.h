/* Chooses the engine. An open /dev/kvm proves nothing, so KVM has to boot a real kernel first. */
#pragma once

#include "config/settings.h"
#include "engine/machine.h"
#include "engine/qemu.h"

struct engine_choice {
    const struct engine *engine;
    struct qemu_install qemu;
    char reason[512]; /* for people */
};

/* The verdict is cached for each host kernel and QEMU. */
int probe_engine(const struct home *home, const struct settings *settings,
                 struct engine_choice *ret, struct error *err);

void probe_forget(const struct home *home);

/* A machine of this engine with everything but its image and its size. */
struct machine_spec probe_machine_spec(const struct engine_choice *choice,
                                       const struct settings *settings, const char *kernel_dir);

extern const char emulation_notice[];
