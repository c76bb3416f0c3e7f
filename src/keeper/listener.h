/* Takes the daemon's connections. A thread already waits for each, which saves a command a wake-up.
 */
#pragma once

#include "keeper/keeper.h"

int listener_open(struct keeper *keeper, struct error *err);

/* Connections are refused from now on. */
void listener_close(const struct keeper *keeper);
