/* Opening and closing all that a daemon is made of. */
#pragma once

#include "core/core.h"

/*
 * Needs host.home, host.settings and how the daemon is reached. Prepares what is missing, and
 * adopts running sandboxes.
 */
int node_open(struct core *core, struct error *err);

/* Sandboxes that are not stopped run on under their keepers, for the next daemon to adopt. */
void node_close(struct core *core, bool stop_sandboxes);
