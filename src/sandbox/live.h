/*
 * Sealing a disk that a running session writes. What it holds so far becomes a stored layer, on
 * which the session goes on. The layer's id is stored as pending first, so that after any crash
 * the files can tell whether it came to be (keeper/seal.h).
 */
#pragma once

#include "core/core.h"

struct sealing {
    /* Only the session holds it, so a new holder must check that its row is still there. */
    char layer_id[ID_SIZE];
    int64_t paused_us;
};

/*
 * Seals of one disk happen in turn. A session that ends meanwhile gives 410 or 422, as for any
 * call on it. The caller holds no transaction.
 */
int live_seal_workspace(struct core *core, const char *session_id, struct sealing *ret,
                        struct error *err);
/* The same, and the new layer becomes the drive's. None is made if nothing was written. */
int live_seal_drive(struct core *core, const struct attachment *writer, struct error *err);

/*
 * Once the keeper is gone, and before the session's base layers are read: leaves none of its disks
 * with a pending layer. Can be repeated.
 */
int live_settle(struct core *core, const char *session_id, struct error *err);

/* The same for a keeper that lives. What it is still busy with is left to the next seal. */
void live_adopt(struct core *core, const char *session_id);

/* Only the files' part of that. Returns 1 if the pending layer came to be, beneath the top. */
int live_clear_up_seal(struct core *core, const char *top_id, const char *pending_id,
                       struct error *err);
