/* The background work that only a cluster's node has. */
#pragma once

#include "core/core.h"

/* After recovery: begins to watch the other nodes, and to upload. */
int cluster_chores_start(struct core *core, struct error *err);
