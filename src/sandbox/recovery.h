#pragma once

#include "core/core.h"

/*
 * Before the daemon serves: adopts the keepers that live, settles the sessions whose keepers do
 * not, and removes what no row names.
 */
int recovery_run(struct core *core, struct error *err);

/* While a node runs: removes the folders and tops of sessions that other nodes have deleted. */
int recovery_sweep(struct core *core, struct error *err);
int recovery_sweep_ended(struct core *core, const char *id, int64_t idle_ms, struct error *err);

/* For a start that was given up when its commit failed, and may have been stored all the same. */
int recovery_settle_doubt(struct core *core, const char *id, struct error *err);
