/* Swaps the layers in a running QEMU's slots. engine/engine.h says what each does. */
#pragma once

#include "engine/machine.h"

int qemu_attach(struct machine *machine, unsigned slot, const int *layers, size_t count,
                struct error *err);
int qemu_cover(struct machine *machine, unsigned slot, int top, int reader, struct error *err);
