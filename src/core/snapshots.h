/* Sealed workspaces, and the layers that they are made of. */
#pragma once

#include "core/core.h"

#define SNAPSHOT_ID_PREFIX "snap_"

/* Fails with 404 unless the project has it, and with 410 if it was deleted or has expired. */
int snapshot_find(struct core *core, const char *project_id, const char *id, struct snapshot *ret,
                  struct error *err);

/* Gives it an id, a status and its times, and stores it. Its layer's row must be there. */
int snapshot_insert(struct db *db, struct snapshot *snapshot, struct error *err);

/* Records a session's sealed layer as a snapshot, and makes that the sandbox's current one. */
int snapshot_record(struct db *db, struct sandbox *sandbox, const struct session *session,
                    int64_t layer_bytes, struct error *err);

/* Removes a sandbox's snapshots, and lists the layers that nothing needs any more. */
int snapshots_remove_of(struct db *db, const char *sandbox_id, struct strings *freed_layers,
                        struct error *err);
