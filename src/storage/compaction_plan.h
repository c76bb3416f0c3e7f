/*
 * Which layers to merge, so that a chain stays shallow. The lower layers of a merge mostly stay,
 * for the snapshots that hold them, so each merge costs room. Hence a layer is copied only together
 * with about as much that is newer, which happens to a byte a logarithmic number of times, and
 * never for one fork's sake if other sandboxes may share it.
 */
#pragma once

#include "storage/layers_tool.h"

/* The most layers that one sandbox or drive adds to a chain, and the most that it inherits. */
#define DEPTH_MAX 10

/* The next run to merge. Its count is 0 if there is none. */
struct run compaction_choose(struct run chain);
