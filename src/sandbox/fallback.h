/* Going back to what is safe, when the newest layers of a disk were lost with their node. */
#pragma once

#include "core/core.h"

/*
 * Before a resume: if its snapshot is out of reach, gives the sandbox the last safe one, which is
 * stored anew if it has been deleted. The other stays, to roll back to if its node returns.
 */
int fallback_snapshot(struct core *core, struct sandbox *sandbox, struct error *err);

/* Returns 1 if it has set drive->layer_id back. The caller stores that, if it is to write. */
int fallback_drive(struct db *db, struct drive *drive, struct error *err);
