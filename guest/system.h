/* Turns a bare kernel into a normal Linux machine. A memory template holds all of this. */
#pragma once

#include "base/error.h"

int system_mount(const char *source, const char *target, const char *type, unsigned long flags,
                 const char *options, struct error *err);

/* The least that the link to the keeper needs: /dev and the drivers. */
int system_boot(struct error *err);

/* The kernel's file systems, its settings and the network interfaces. */
int system_setup(struct error *err);
