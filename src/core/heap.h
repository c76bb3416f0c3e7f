#pragma once

#include "core/core.h"

/* The allocator keeps what a burst needed. This gives it back to the host once no sandbox runs. */
int heap_chore(struct core *core, struct error *err);
