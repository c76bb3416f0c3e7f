/* All the daemon's metrics, in Prometheus's format. docs/monitoring.md describes each. */
#pragma once

#include "core/core.h"

int scrape_write(struct core *core, struct buf *out, struct error *err);
