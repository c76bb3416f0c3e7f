/* The merges themselves. Only one thread at a time may be in here. */
#pragma once

#include "core/layers_tool.h"

/* Merges until the layer's chain is shallow. It is no failure if the layer is gone. */
int merge_for_depth(struct core *core, const char *layer_id, struct error *err);

/* Gives the top of a pinned run a file that stands for all of it, and releases the rest. */
int merge_run(struct core *core, struct run run, struct error *err);

/*
 * Folds layers that nothing holds into those above them, where that frees at least 1/`share` of
 * what must be copied. It goes on after a failure, and reports the last.
 */
int fold_unheld(struct core *core, int64_t share, struct error *err);

/* Known damage is left alone: a start or fsck finds out when it has been put right. */
bool run_is_damaged(struct run run);

/* After the tool has refused a run: finds the layer that is to blame, and fails. */
int run_blame(struct core *core, struct run run, struct error *err);
