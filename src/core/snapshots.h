/* Sealed workspaces, and the layers that they are made of. */
#pragma once

#include "core/core.h"

/* Records a session's sealed layer as a snapshot, and makes that the sandbox's current one. */
int snapshot_record(struct db *db, struct sandbox *sandbox, const struct session *session,
                    int64_t layer_bytes, struct error *err);

/* Removes the snapshots that `clauses` finds with `id`, and lists the layers that this frees. */
int snapshots_remove(struct db *db, const char *clauses, const char *id,
                     struct strings *freed_layers, struct error *err);

/* After the commit. If we die first, the next daemon removes what no row names. */
void layers_unlink(const struct core *core, const struct strings *ids);
