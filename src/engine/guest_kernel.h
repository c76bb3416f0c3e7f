/* What the guest's kernel is told and finds, on any engine. */
#pragma once

#include "engine/machine.h"

/* An engine adds to these how its guest reboots, which must end the VMM. */
void guest_kernel_arguments(const struct machine_spec *spec, struct buf *out);

/* A guest keeps the CPU features and clock rate that it found at boot. */
void guest_kernel_describe_host(struct buf *out);
