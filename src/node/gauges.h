/* The metrics that only a cluster's node has. */
#pragma once

#include "core/core.h"

int gauges_write(struct core *core, struct buf *out, struct error *err);
