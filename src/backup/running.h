/*
 * What running sessions give to a backup. Their disks are sealed as they run, and the store's copy
 * then says that they stopped there. So a restored daemon finds no session to adopt.
 */
#pragma once

#include "core/core.h"

/*
 * Seals the workspaces that a stop would keep, and the drives that are being written. Adds each
 * session's id to the object `seen`, and a warning for each disk that could not be sealed.
 */
int running_seal(struct core *core, json_t *seen, json_t *warnings, struct error *err);

/* In a copy of the store, as of `now`. */
int running_end_in_copy(const struct core *core, struct store *copy, const json_t *seen,
                        int64_t now, struct error *err);
