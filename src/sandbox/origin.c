#include "sandbox/origin.h"

#include "storage/snapshots.h"
#include "supply/launch.h"

/* A 404 would tell a client that the sandbox itself is missing. */
static int fail_as_gone(const char *id, struct error *err)
{
    if (err->status == 404)
        return fail(err, 410, "snapshot_not_found", "the snapshot %s was deleted", id);
    return -1;
}

int origin_open(struct core *core, struct sandbox *sandbox, struct origin *ret, struct error *err)
{
    const char *id = sandbox->snapshot_id;
    if (!*id) {
        ret->workspace = keeper_blank_workspace();
        return 0;
    }
    if (snapshot_find(core, sandbox->project_id, id, &ret->snapshot, err) < 0 ||
        image_use_begin(core, ret->snapshot.image_digest, &ret->image, err) < 0 ||
        chain_open(core, ret->snapshot.layer_id, &ret->chain, err) < 0)
        return fail_as_gone(id, err);
    snapshot_shape_sandbox(&ret->snapshot, sandbox);
    ret->workspace = JSON("{ss sO}", "overlayOptions", ret->snapshot.overlay_options, "sealed",
                          ret->chain.paths);
    return 0;
}

int origin_commit(struct db *db, const struct origin *origin, struct error *err)
{
    const struct snapshot *chosen = &origin->snapshot;
    auto_snapshot now = {0};
    if (*chosen->id && snapshot_use(db, chosen->project_id, chosen->id, &now, err) < 0)
        return fail_as_gone(chosen->id, err);
    return 0;
}

void origin_close(struct origin *origin)
{
    json_decref(origin->workspace);
    chain_close(&origin->chain);
    image_use_end(&origin->image);
    snapshot_free(&origin->snapshot);
}
