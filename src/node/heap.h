/* Keeps the daemon's memory near to what it has in use. */
#pragma once

#include "core/core.h"

/* Before there is a second thread. */
void heap_open(void);

/* The allocator and the store keep what a burst needed. This frees it once no sandbox runs. */
int heap_chore(struct core *core, struct error *err);
