/* Opening a daemon as one node of a cluster. docs/cluster.md has the whole picture. */
#pragma once

#include "core/core.h"

/* Opens the shared store, and joins. */
int cluster_open(struct core *core, struct error *err);

/* After recovery: begins to watch the other nodes, and to upload. */
int cluster_start(struct core *core, struct error *err);
