/* Sealed workspaces, and the layers that they are made of. */
#pragma once

#include "core/core.h"

/* Records a session's sealed layer as a snapshot, and makes that the sandbox's current one. */
int snapshot_record(struct db *db, struct sandbox *sandbox, const struct session *session,
                    int64_t layer_bytes, struct error *err);

/* Removes a sandbox's snapshots, and lists the layers that nothing needs any more. */
int snapshots_remove_of(struct db *db, const char *sandbox_id, struct strings *freed_layers,
                        struct error *err);
