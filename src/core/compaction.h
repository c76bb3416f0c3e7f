/* Work on sealed layers in the background: checksums, and merges that keep chains shallow. */
#pragma once

#include "core/core.h"

/* Once a new layer's row is stored. It never waits. With "" it only looks for layers to fold. */
void compaction_request(struct core *core, const char *layer_id);
