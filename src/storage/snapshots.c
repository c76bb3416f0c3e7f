#include "storage/snapshots.h"

#include "base/text.h"
#include "capacity/admission.h"

#define NOBODYS_CURRENT                                                                            \
    "NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.project_id = snapshots.project_id"        \
    " AND sandboxes.snapshot_id = snapshots.id)"

static int fail_unknown(const char *id, struct error *err)
{
    return fail_missing(err, "there is no snapshot %.64s", id);
}

static int find(struct db *db, const char *project_id, const char *id, struct snapshot *ret,
                struct error *err)
{
    int found = db_get_by_key(db, &snapshot_table, id, ret, err);
    if (found < 0)
        return -1;
    if (!found || !text_equal(ret->project_id, project_id))
        return fail_unknown(id, err);
    bool has_expired = ret->expires_at && ret->expires_at <= epoch_ms();
    if (has_expired || !text_equal(ret->status, "created"))
        return fail(err, 410, "snapshot_not_found", "the snapshot %s %s", ret->id,
                    has_expired ? "has expired" : "was deleted");
    return 0;
}

int snapshot_find(struct core *core, const char *project_id, const char *id, struct snapshot *ret,
                  struct error *err)
{
    auto_db db = store_read(core->store);
    return find(db, project_id, id, ret, err);
}

static void set_expiry(struct snapshot *snapshot)
{
    snapshot->updated_at = epoch_ms();
    snapshot->expires_at = snapshot->expiration ? snapshot->last_used_at + snapshot->expiration : 0;
}

int snapshot_use(struct db *db, const char *project_id, const char *id, struct snapshot *ret,
                 struct error *err)
{
    if (find(db, project_id, id, ret, err) < 0)
        return -1;
    ret->is_orphan = false; /* someone wants it after all */
    ret->last_used_at = epoch_ms();
    set_expiry(ret);
    return db_update(db, &snapshot_table, ret, err);
}

int snapshot_of_stop(struct db *db, const char *session_id, struct snapshot *ret, struct error *err)
{
    return db_get(db, &snapshot_table, "WHERE session_id = $1 AND layer_id = $1",
                  DB_ARGS(DB_TEXT(session_id)), ret, err);
}

json_t *snapshot_regions(const struct snapshot *snapshot)
{
    json_t *regions = JSON("[s]", snapshot->region);
    auto_json *others = row_json(snapshot->failover_regions);
    for (size_t i = 0; i < json_array_size(others); i++)
        if (!json_equal(json_array_get(others, i), json_array_get(regions, 0)))
            json_array_append(regions, json_array_get(others, i));
    return regions;
}

int snapshot_check_region(const struct snapshot *snapshot, const char *region, struct error *err)
{
    auto_json *regions = snapshot_regions(snapshot);
    for (size_t i = 0; i < json_array_size(regions); i++)
        if (text_equal(json_string_value(json_array_get(regions, i)), region))
            return 0;
    return fail(err, 400, "snapshot_region_mismatch", "the snapshot %s is in %s, and not in %s",
                snapshot->id, snapshot->region, region);
}

void snapshot_shape_sandbox(const struct snapshot *snapshot, struct sandbox *sandbox)
{
    TEXT_COPY(sandbox->image_name, snapshot->image_name);
    TEXT_COPY(sandbox->image_reference, snapshot->image_reference);
    TEXT_COPY(sandbox->image_digest, snapshot->image_digest);
    TEXT_COPY(sandbox->runtime, snapshot->runtime);
    row_set(&sandbox->cwd, snapshot->cwd);
    sandbox->disk_bytes = snapshot->disk_bytes;
}

int layer_is_safe(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "SELECT 1 FROM layers WHERE id = $1 AND object <> ''", DB_ARGS(DB_TEXT(id)),
                  err);
}

int snapshot_measure(struct db *db, struct snapshot *snapshot, struct error *err)
{
    static const char chain_bytes[] =
        "WITH RECURSIVE chain AS (SELECT parent_id, size_bytes FROM layers WHERE id = $1 UNION"
        " SELECT layers.parent_id, layers.size_bytes FROM layers JOIN chain"
        " ON layers.id = chain.parent_id) SELECT SUM(size_bytes) FROM chain";
    return db_number(db, chain_bytes, DB_ARGS(DB_TEXT(snapshot->layer_id)), &snapshot->size_bytes,
                     err);
}

int snapshot_insert(struct db *db, struct snapshot *snapshot, struct error *err)
{
    id_generate(SNAPSHOT_ID_PREFIX, snapshot->id);
    TEXT_COPY(snapshot->status, "created");
    snapshot->created_at = snapshot->last_used_at = epoch_ms();
    set_expiry(snapshot);
    int is_safe = layer_is_safe(db, snapshot->layer_id, err);
    snapshot->safe_at = is_safe ? snapshot->created_at : 0;
    return is_safe < 0 ? -1 : db_insert(db, &snapshot_table, snapshot, err);
}

int snapshot_drop(struct db *db, struct snapshot *snapshot, struct strings *freed,
                  struct error *err)
{
    TEXT_COPY(snapshot->status, "deleted");
    snapshot->updated_at = epoch_ms();
    if (db_update(db, &snapshot_table, snapshot, err) < 0 ||
        db_run(db,
               "UPDATE sandboxes SET snapshot_gone = 1, updated_at = $3"
               " WHERE project_id = $1 AND snapshot_id = $2",
               DB_ARGS(DB_TEXT(snapshot->project_id), DB_TEXT(snapshot->id),
                       DB_INT(snapshot->updated_at)),
               err) < 0)
        return -1;
    return layers_release(db, snapshot->layer_id, freed, err);
}

static int spare(struct db *db, struct snapshot *snapshot, struct error *err)
{
    snapshot->is_evicted = true;
    snapshot->expiration = snapshot->own_expiration;
    set_expiry(snapshot);
    return db_update(db, &snapshot_table, snapshot, err);
}

/* One that a sandbox would resume from is passed over, until a later snapshot finds it free. */
static int evict(struct db *db, const struct sandbox *sandbox, struct strings *freed,
                 struct error *err)
{
#define KEPT "WHERE sandbox_id = $1 AND status = 'created' AND is_evicted = 0"
    static const char surplus[] = KEPT " AND id NOT IN (SELECT id FROM snapshots " KEPT
                                       " ORDER BY created_at DESC, id DESC LIMIT $2)"
                                       " AND " NOBODYS_CURRENT;
#undef KEPT
    auto_rows rows = {0};
    if (db_list(db, &snapshot_table, surplus,
                DB_ARGS(DB_TEXT(sandbox->id), DB_INT(sandbox->keep_count)), &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++) {
        struct snapshot *old = db_rows_at(&rows, i);
        if ((sandbox->spares_evicted ? spare(db, old, err) : snapshot_drop(db, old, freed, err)) <
            0)
            return -1;
    }
    return 0;
}

static int64_t first_set(int64_t expiration, int64_t fallback)
{
    return expiration == EXPIRATION_UNSET ? fallback : expiration;
}

static void choose_lifetime(const struct sandbox *sandbox, const struct snapshot_order *order,
                            struct snapshot *snapshot)
{
    int64_t usual = first_set(sandbox->snapshot_expiration, SNAPSHOT_DEFAULT_EXPIRATION_MS);
    bool is_kept = sandbox->keep_count && !order->is_for_fork;
    snapshot->is_evicted = order->is_for_fork;
    snapshot->own_expiration = first_set(order->expiration, usual);
    snapshot->expiration =
        first_set(order->expiration, is_kept ? first_set(sandbox->keep_expiration, usual) : usual);
}

static void describe(const struct sandbox *sandbox, const struct session *session,
                     struct snapshot *snapshot)
{
    TEXT_COPY(snapshot->project_id, sandbox->project_id);
    TEXT_COPY(snapshot->sandbox_id, sandbox->id);
    TEXT_COPY(snapshot->sandbox_name, sandbox->name);
    TEXT_COPY(snapshot->session_id, session->id);
    TEXT_COPY(snapshot->parent_id,
              *session->last_snapshot_id ? session->last_snapshot_id : session->snapshot_id);
    TEXT_COPY(snapshot->image_name, sandbox->image_name);
    TEXT_COPY(snapshot->image_reference, sandbox->image_reference);
    TEXT_COPY(snapshot->image_digest, sandbox->image_digest);
    TEXT_COPY(snapshot->runtime, sandbox->runtime);
    TEXT_COPY(snapshot->overlay_options, session->overlay_options);
    TEXT_COPY(snapshot->region, session->region);
    row_set(&snapshot->cwd, session->cwd);
    /* A session that has failed over must be able to resume in its sandbox's own region. */
    auto_json *others = row_json(sandbox->failover_regions);
    if (*session->node_id && !text_equal(session->region, sandbox->region)) {
        others = others ? others : json_array();
        json_array_insert_new(others, 0, json_string(sandbox->region));
    }
    row_set_json(&snapshot->failover_regions, others);
    snapshot->disk_bytes = sandbox->disk_bytes;
}

int snapshot_record(struct db *db, struct sandbox *sandbox, struct session *session,
                    const struct snapshot_order *order, struct snapshot *ret, struct strings *freed,
                    struct error *err)
{
    snapshot_free(ret);
    describe(sandbox, session, ret);
    choose_lifetime(sandbox, order, ret);
    TEXT_COPY(ret->layer_id, order->layer->id);
    TEXT_COPY(ret->method, order->method);
    if (snapshot_measure(db, ret, err) < 0 || snapshot_insert(db, ret, err) < 0)
        return -1;

    TEXT_COPY(session->last_snapshot_id, ret->id);
    session->snapshotted_at = ret->created_at;
    if (order->becomes_current) {
        TEXT_COPY(sandbox->snapshot_id, ret->id);
        sandbox->snapshot_gone = session->is_rolled_back = false;
        if (db_update(db, &sandbox_table, sandbox, err) < 0)
            return -1;
    }
    /* A damaged one must not push out those that could be rolled back to. */
    bool evicts = sandbox->keep_count && !order->is_for_fork && !*order->layer->damage;
    return evicts ? evict(db, sandbox, freed, err) : 0;
}

int snapshots_drop_orphans(struct db *db, const struct sandbox *sandbox, struct strings *freed,
                           struct error *err)
{
    static const char mark[] =
        "UPDATE snapshots SET is_orphan = 1 WHERE sandbox_id = $1 AND status = 'created'";
    static const char unneeded[] =
        "WHERE id IN (SELECT id FROM snapshots WHERE sandbox_id = $1"
        " UNION SELECT snapshot_id FROM sessions WHERE sandbox_id = $1 UNION SELECT $2)"
        " AND status = 'created' AND is_orphan = 1 AND " NOBODYS_CURRENT;
    struct db_values ids = DB_ARGS(DB_TEXT(sandbox->id), DB_TEXT(sandbox->snapshot_id));
    auto_rows rows = {0};
    if (db_run(db, mark, ids, err) < 0 ||
        db_list(db, &snapshot_table, unneeded, ids, &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++)
        if (snapshot_drop(db, db_rows_at(&rows, i), freed, err) < 0)
            return -1;
    return 0;
}

int snapshot_delete(struct core *core, const char *id, struct snapshot *ret, struct error *err)
{
    admission_drop_ballast_if_full(core);
    auto_strings freed = {0};
    auto_db db = store_begin(core->store, err);
    int found = db ? db_get_by_key(db, &snapshot_table, id, ret, err) : -1;
    if (found <= 0)
        return found < 0 ? -1 : fail_unknown(id, err);
    if (!text_equal(ret->status, "created"))
        return 0;
    if (snapshot_drop(db, ret, &freed, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    layers_discard(core, &freed);
    admission_restore_ballast(core);
    return 0;
}
