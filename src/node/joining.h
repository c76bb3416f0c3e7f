/* Opening a daemon as one node of a cluster. docs/cluster.md has the whole picture. */
#pragma once

#include "core/core.h"

/* Opens the shared store, and joins. */
int node_join(struct core *core, struct error *err);
