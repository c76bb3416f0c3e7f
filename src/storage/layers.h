/*
 * Sealed layers, from their first row to the removal of their files. Rows point at a layer's id,
 * which is stable. Its file and its parent change when a merge gives it a file that shows the same
 * disk. Whoever stores a new holder of a layer checks in that transaction that its row is there.
 */
#pragma once

#include "core/core.h"

/* SQL for a row of `layers`: something other than a layer above it needs the disk that it shows. */
#define LAYER_IS_HELD                                                                              \
    "(EXISTS (SELECT 1 FROM snapshots WHERE layer_id = layers.id AND status = 'created')"          \
    " OR EXISTS (SELECT 1 FROM drives WHERE layer_id = layers.id)"                                 \
    " OR EXISTS (SELECT 1 FROM sessions WHERE stopped_at = 0 AND base_layer_id = layers.id)"       \
    " OR EXISTS (SELECT 1 FROM sessions WHERE stopped_at = 0 AND pending_layer_id = layers.id)"    \
    " OR EXISTS (SELECT 1 FROM attachments WHERE base_layer_id = layers.id)"                       \
    " OR layers.id IN (SELECT pending_layer_id FROM attachments))"

/*
 * Seals HOME_LAYER(id), which that session wrote, or fails with 404 if it is missing. Fills the row
 * but for parent_id, project_id, sandbox_id or drive_id, is_clean and disk_bytes, which it zeroes.
 */
int layer_finish(struct core *core, const char *session_id, const char *id, struct layer *ret,
                 struct error *err);

/* Sets is_clean. A layer whose machine did not flush it is checked, and may be marked as damaged.
 */
void layer_set_clean(struct core *core, struct layer *layer, bool is_clean);

/* How much more the project may store: negative if it is past its quota, INT64_MAX without one. */
int layers_quota_room(struct db *db, const char *project_id, int64_t *ret, struct error *err);

/* Deletes the rows of a layer and those below it, as far as nothing holds them. Lists the files. */
int layers_release(struct db *db, const char *top, struct strings *freed, struct error *err);

/* After the commit, and even if nothing was freed: what lost its holder may now be folded. */
void layers_discard(struct core *core, const struct strings *freed);

/* Returns 1 if a row or a pin names the file, or if it is the operator's. */
int layer_file_is_named(struct core *core, const char *file, struct error *err);

/* Removes the files that no row names. For the daemon's start, before any machine is launched. */
int layers_sweep(struct core *core, struct error *err);

/* Lists the paths of such files that have not changed for `idle_ms`, and that no machine has. */
int layers_list_strays(struct core *core, int64_t idle_ms, struct strings *into, struct error *err);
