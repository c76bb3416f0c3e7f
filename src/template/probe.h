/* Chooses the engine. An open /dev/kvm proves nothing, so KVM has to boot a real kernel first. */
#pragma once

#include "config/settings.h"
#include "engine/machine.h"
#include "engine/programs.h"

struct engine_choice {
    const struct engine *engine;
    struct program qemu, firecracker;
    bool lacks_own_filters; /* the engine is a Firecracker that was built without them */
    /* For people. The second is empty unless Firecracker was wanted, and passed over. */
    char reason[512], why_not_firecracker[512];
};

/* The verdict is cached for each host kernel and VMM. */
int probe_engine(const struct home *home, const struct settings *settings,
                 struct engine_choice *ret, struct error *err);

void probe_forget(const struct home *home);

/* A machine of this engine with everything but its image and its size. */
struct machine_spec probe_machine_spec(const struct engine_choice *choice,
                                       const struct settings *settings, const char *kernel_dir);

extern const char emulation_notice[], unfiltered_notice[];
