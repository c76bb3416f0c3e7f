#include "simulated_sessions.h"

#include "access/projects.h"
#include "base/text.h"
#include "capacity/quotas.h"
#include "capacity/usage.h"
#include "cluster/roster.h"
#include "core/keepers.h"
#include "sandbox/firewall_sync.h"
#include "sandbox/ports.h"
#include "sandbox/settle.h"
#include "sandbox/tags.h"
#include "storage/images.h"
#include "storage/replica_ledger.h"
#include "storage/snapshots.h"

static int get(struct db *db, const struct db_table *table, const char *key, void *row,
               struct error *err)
{
    int found = db_get_by_key(db, table, key, row, err);
    return found == 0 ? fail_missing(err, "%s lacks %s", table->name, key) : found;
}

int model_load(struct db *db, const char *sandbox_name, struct model *ret, struct error *err)
{
    struct sandbox *sandbox = &ret->sandbox;
    auto_snapshot snapshot = {0};
    if (db_get(db, &sandbox_table, "WHERE name = $1", DB_ARGS(DB_TEXT(sandbox_name)), sandbox,
               err) < 0 ||
        get(db, &project_table, sandbox->project_id, &ret->project, err) < 0 ||
        get(db, &session_table, sandbox->session_id, &ret->session, err) < 0 ||
        get(db, &snapshot_table, sandbox->snapshot_id, &snapshot, err) < 0 ||
        get(db, &layer_table, snapshot.layer_id, &ret->layer, err) < 0)
        return -1;
    *sandbox->snapshot_id = *ret->session.last_snapshot_id = *ret->session.object = '\0';
    *ret->layer.object = '\0';
    TEXT_COPY(ret->session.status, "running");
    ret->session.stopped_at = 0;
    return 0;
}

/* It shares the model's long texts. */
static struct sandbox new_sandbox(const struct model *model)
{
    struct sandbox sandbox = model->sandbox;
    id_generate("sbx_", sandbox.id);
    id_generate("box-", sandbox.name);
    sandbox.created_at = epoch_ms();
    return sandbox;
}

static int insert_rows(struct db *db, const struct model *model, const struct core *node,
                       struct sandbox *sandbox, char ret_session_id[ID_SIZE], struct error *err)
{
    struct session session = model->session;
    id_generate(SESSION_ID_PREFIX, session.id);
    text_copy(ret_session_id, ID_SIZE, session.id);
    TEXT_COPY(session.sandbox_id, sandbox->id);
    TEXT_COPY(session.sandbox_name, sandbox->name);
    TEXT_COPY(session.node_id, node->node_id);
    session.created_at = session.started_at = session.updated_at = epoch_ms();
    sandbox_mirror_session(sandbox, &session);
    if (db_insert(db, &sandbox_table, sandbox, err) < 0)
        return -1;
    return db_insert(db, &session_table, &session, err);
}

int simulate_rows(struct db *db, const struct model *model, const struct core *node,
                  char ret_session_id[ID_SIZE], struct error *err)
{
    struct sandbox sandbox = new_sandbox(model);
    return insert_rows(db, model, node, &sandbox, ret_session_id, err);
}

int simulate_start(struct store *store, const struct model *model, const struct core *node,
                   char ret_session_id[ID_SIZE], struct error *err)
{
    struct sandbox sandbox = new_sandbox(model);
    int64_t changes;
    auto_db db = store_begin(store, err);
    if (!db || firewall_count_changes(node, db, &changes, err) < 0 ||
        db_run(db, "SELECT 1 FROM sandboxes WHERE project_id = $1 AND name = $2",
               DB_ARGS(DB_TEXT(sandbox.project_id), DB_TEXT(sandbox.name)), err) < 0 ||
        node_check_ready(node, db, err) < 0 ||
        image_check_exists(db, sandbox.image_digest, err) < 0 ||
        quota_check_stored_start(db, &model->project, sandbox.vcpus, err) < 0 ||
        project_check_exists(db, sandbox.project_id, err) < 0 ||
        insert_rows(db, model, node, &sandbox, ret_session_id, err) < 0 ||
        tags_index(db, &sandbox, err) < 0 || ports_index(db, &sandbox, err) < 0)
        return -1;
    return db_commit(db, err);
}

static int mark_stopping(struct store *store, const char *id, struct error *err)
{
    auto_session session = {0};
    auto_db db = store_begin(store, err);
    if (!db || get(db, &session_table, id, &session, err) < 0)
        return -1;
    TEXT_COPY(session.status, "stopping");
    return session_store_change(db, &session, err) < 0 ? -1 : db_commit(db, err);
}

static int store_end(struct store *store, const struct model *model, const char *id,
                     struct error *err)
{
    auto_session session = {0};
    auto_sandbox sandbox = {0};
    auto_db db = store_begin(store, err);
    if (!db || get(db, &session_table, id, &session, err) < 0 ||
        get(db, &sandbox_table, session.sandbox_id, &sandbox, err) < 0)
        return -1;
    TEXT_COPY(session.status, "stopped");
    session.stopped_at = session.updated_at = epoch_ms();
    struct layer layer = model->layer;
    TEXT_COPY(layer.id, id);
    TEXT_COPY(layer.file, id);
    TEXT_COPY(layer.sandbox_id, sandbox.id);
    TEXT_COPY(layer.node_id, session.node_id);
    struct snapshot_order order = {&layer, "automatic", EXPIRATION_UNSET, .becomes_current = true};
    auto_snapshot snapshot = {0};
    auto_strings freed = {0};
    if (db_insert(db, &layer_table, &layer, err) < 0 ||
        snapshot_record(db, &sandbox, &session, &order, &snapshot, &freed, err) < 0 ||
        usage_record(db, &sandbox, &session, err) < 0)
        return -1;
    sandbox_mirror_session(&sandbox, &session);
    if (db_update(db, &session_table, &session, err) < 0 ||
        db_update(db, &sandbox_table, &sandbox, err) < 0 ||
        layers_release(db, session.base_layer_id, &freed, err) < 0)
        return -1;
    return db_commit(db, err);
}

static int store_checksum(struct store *store, const struct model *model, const char *id,
                          struct error *err)
{
    auto_db db = store_begin(store, err);
    if (!db || db_run(db, "UPDATE layers SET checksum = $2 WHERE file = $1",
                      DB_ARGS(DB_TEXT(id), DB_TEXT(model->layer.checksum)), err) < 0)
        return -1;
    return db_commit(db, err);
}

static int store_upload(struct store *store, const struct model *model, struct core *node,
                        const char *id, struct error *err)
{
    struct upload upload = {node, {.state = "uploading", .created_at = epoch_ms()}};
    id_generate(OBJECT_PREFIX, upload.row.id);
    TEXT_COPY(upload.row.node_id, node->node_id);
    auto_db db = store_aside(store);
    if (db_insert(db, &object_table, &upload.row, err) < 0 ||
        db_run(db, "INSERT INTO copies VALUES ($1, $2)",
               DB_ARGS(DB_TEXT(id), DB_TEXT(node->node_id)), err) < 0)
        return -1;
    db_release(&db);
    TEXT_COPY(upload.row.checksum, model->layer.checksum);
    if (!(db = store_begin(store, err)) ||
        db_run(db, "UPDATE layers SET object = $2 WHERE file = $1",
               DB_ARGS(DB_TEXT(id), DB_TEXT(upload.row.id)), err) < 0 ||
        db_run(db, "UPDATE snapshots SET safe_at = $2 WHERE layer_id = $1 AND status = 'created'",
               DB_ARGS(DB_TEXT(id), DB_INT(epoch_ms())), err) < 0)
        return -1;
    return upload_commit(db, &upload, err);
}

int simulate_stop(struct store *store, const struct model *model, struct core *node,
                  const char *session_id, struct error *err)
{
    if (mark_stopping(store, session_id, err) < 0 || store_end(store, model, session_id, err) < 0 ||
        store_checksum(store, model, session_id, err) < 0)
        return -1;
    return store_upload(store, model, node, session_id, err);
}
