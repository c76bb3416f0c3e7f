#include "core/snapshots.h"

#include "base/text.h"

int snapshot_find(struct core *core, const char *project_id, const char *id, struct snapshot *ret,
                  struct error *err)
{
    auto_db db = store_read(core->store);
    int found = db_get(db, &snapshot_table, "WHERE id = $1 AND project_id = $2",
                       DB_ARGS(DB_TEXT(id), DB_TEXT(project_id)), ret, err);
    if (found <= 0)
        return found < 0 ? -1 : fail_missing(err, "there is no snapshot %.64s", id);
    if (!text_equal(ret->status, "created"))
        return fail(err, 410, "snapshot_not_found", "the snapshot %s is gone", id);
    return 0;
}

int snapshot_insert(struct db *db, struct snapshot *snapshot, struct error *err)
{
    id_generate(SNAPSHOT_ID_PREFIX, snapshot->id);
    TEXT_COPY(snapshot->status, "created");
    snapshot->created_at = snapshot->updated_at = snapshot->last_used_at = epoch_ms();
    snapshot->expires_at = snapshot->expiration ? snapshot->created_at + snapshot->expiration : 0;
    return db_insert(db, &snapshot_table, snapshot, err);
}

int snapshot_record(struct db *db, struct sandbox *sandbox, const struct session *session,
                    int64_t layer_bytes, struct error *err)
{
    struct layer layer = {.size_bytes = layer_bytes};
    TEXT_COPY(layer.id, session->id);
    TEXT_COPY(layer.file, session->id);
    layer.disk_bytes = sandbox->disk_bytes;
    TEXT_COPY(layer.project_id, sandbox->project_id);
    TEXT_COPY(layer.sandbox_id, sandbox->id);
    TEXT_COPY(layer.parent_id, session->base_layer_id);

    auto_snapshot snapshot = {0};
    if (*session->snapshot_id &&
        db_get_by_key(db, &snapshot_table, session->snapshot_id, &snapshot, err) < 0)
        return -1;
    snapshot.size_bytes += layer_bytes;
    snapshot.disk_bytes = sandbox->disk_bytes;
    snapshot.created_at = epoch_ms();
    id_generate("snap_", snapshot.id);
    TEXT_COPY(snapshot.status, "created");
    TEXT_COPY(snapshot.project_id, sandbox->project_id);
    TEXT_COPY(snapshot.sandbox_id, sandbox->id);
    TEXT_COPY(snapshot.session_id, session->id);
    TEXT_COPY(snapshot.parent_id, session->snapshot_id);
    TEXT_COPY(snapshot.layer_id, layer.id);
    TEXT_COPY(snapshot.image_digest, sandbox->image_digest);
    TEXT_COPY(snapshot.overlay_options, session->overlay_options);
    TEXT_COPY(snapshot.region, session->region);
    TEXT_COPY(sandbox->snapshot_id, snapshot.id);
    if (db_insert(db, &layer_table, &layer, err) < 0)
        return -1;
    return db_insert(db, &snapshot_table, &snapshot, err);
}

/* Drops a layer and those below it, for as long as nothing else stands on them. */
static int release_layers(struct db *db, const char *top, struct strings *freed, struct error *err)
{
    static const char unused[] =
        "WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM snapshots WHERE layer_id = $1) "
        "AND NOT EXISTS (SELECT 1 FROM layers above WHERE above.parent_id = $1) "
        "AND NOT EXISTS (SELECT 1 FROM sessions WHERE base_layer_id = $1 AND stopped_at = 0)";
    struct layer layer;
    for (const char *id = top;; id = layer.parent_id) {
        int found = db_get(db, &layer_table, unused, DB_ARGS(DB_TEXT(id)), &layer, err);
        if (found <= 0)
            return found;
        if (db_run(db, "DELETE FROM layers WHERE id = $1", DB_ARGS(DB_TEXT(layer.id)), err) < 0)
            return -1;
        strings_add(freed, layer.id);
    }
}

int snapshots_remove_of(struct db *db, const char *sandbox_id, struct strings *freed_layers,
                        struct error *err)
{
    auto_rows snapshots = {0};
    struct db_values key = DB_ARGS(DB_TEXT(sandbox_id));
    if (db_list(db, &snapshot_table, "WHERE sandbox_id = $1", key, &snapshots, err) < 0 ||
        db_run(db, "DELETE FROM snapshots WHERE sandbox_id = $1", key, err) < 0)
        return -1;
    for (size_t i = 0; i < snapshots.count; i++) {
        const struct snapshot *snapshot = db_rows_at(&snapshots, i);
        if (release_layers(db, snapshot->layer_id, freed_layers, err) < 0)
            return -1;
    }
    return 0;
}
