/* Locks by name, for changes that may take long and must happen in turn. */
#pragma once

#include "core/core.h"

/* Both strings must outlive the hold. */
struct name_hold *name_acquire(struct core *core, const char *scope, const char *name);
void name_release(struct name_hold **hold);

/* Holds the name until the end of the block. */
#define HOLD_NAME(core, scope, name)                                                               \
    CLEANUP(name_release)                                                                          \
    __attribute__((unused)) struct name_hold *name_hold = name_acquire(core, scope, name)
