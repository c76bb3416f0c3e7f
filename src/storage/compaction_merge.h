/*
 * The merges themselves. Only one thread at a time may be in here. In a cluster only stored layers
 * are merged, and the new file is uploaded before its commit, so that what was safe stays safe.
 * Nodes avoid merging the same layers, and if two do, the later commit finds that out.
 */
#pragma once

#include "storage/layers_tool.h"

/* Merges until the layer's chain is shallow. It is no failure if the layer is gone. */
int merge_for_depth(struct core *core, const char *layer_id, struct error *err);

/* Gives the top of a pinned run a file that stands for all of it, and releases the rest. */
int merge_run(struct core *core, struct run run, struct error *err);

enum fold_mode {
    FOLD_IN_BACKGROUND, /* this node's share, where it frees much */
    FOLD_ON_DEMAND,     /* all, and even for little */
};

/*
 * Folds layers that nothing holds into those above them, where that frees enough of what must be
 * copied. It goes on after a failure, and reports the last.
 */
int fold_unheld(struct core *core, enum fold_mode mode, struct error *err);

/*
 * Known damage is left alone: a start or fsck finds out when it has been put right. So is what has
 * yet to be uploaded.
 */
bool run_must_wait(const struct core *core, struct run run);

/* After the tool has refused a run: finds the layer that is to blame, and fails. */
int run_blame(struct core *core, struct run run, struct error *err);
