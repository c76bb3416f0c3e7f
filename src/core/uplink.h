/* What the host's settings say about every sandbox's way out. */
#pragma once

#include "core/core.h"

/* Checks them, and returns their members of a keeper's "network". */
json_t *uplink_load(const struct core *core, struct error *err);
