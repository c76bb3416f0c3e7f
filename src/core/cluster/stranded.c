#include "core/cluster/stranded.h"

#include "base/log.h"
#include "base/text.h"
#include "core/cluster/roster.h"
#include "core/cluster/turns.h"
#include "core/compaction.h"
#include "core/drives.h"
#include "core/keepers.h"
#include "core/layers.h"
#include "core/sessions.h"
#include "core/settle.h"

#define AWAIT_MS 60000
#define POLL_MS 100

static int remove_where(struct db *db, const char *clauses, const char *value,
                        struct strings *freed, struct error *err)
{
    auto_rows rows = {0};
    if (db_list(db, &attachment_table, clauses, DB_ARGS(DB_TEXT(value)), &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++) {
        const struct attachment *it = db_rows_at(&rows, i);
        if (db_run(db, "DELETE FROM attachments WHERE id = $1", DB_ARGS(DB_TEXT(it->id)), err) <
                0 ||
            layers_release(db, it->base_layer_id, freed, err) < 0)
            return -1;
    }
    return 0;
}

static int strand_workspace(struct db *db, const struct session *session, struct error *err)
{
    struct attachment workspace = {0};
    TEXT_COPY(workspace.id, session->id);
    TEXT_COPY(workspace.session_id, session->id);
    TEXT_COPY(workspace.stranded_of, session->id);
    TEXT_COPY(workspace.node_id, session->node_id);
    TEXT_COPY(workspace.sandbox_name, session->sandbox_name);
    TEXT_COPY(workspace.base_layer_id, session->base_layer_id);
    TEXT_COPY(workspace.pending_layer_id, session->pending_layer_id);
    return db_insert(db, &attachment_table, &workspace, err);
}

int64_t stranded_record(struct db *db, const struct node *node, struct error *err)
{
    static const char unwritten[] =
        "WHERE node_id = $1 AND stranded_of = '' AND (is_writer = 0 OR session_id = '')";
    static const char strand_drives[] =
        "UPDATE attachments SET stranded_of = drive_id, drive_id = '', is_writer = 0"
        " WHERE node_id = $1 AND stranded_of = ''";
    struct db_values id = DB_ARGS(DB_TEXT(node->id));
    auto_strings freed = {0};
    auto_rows sessions = {0};
    if (remove_where(db, unwritten, node->id, &freed, err) < 0 ||
        db_run(db, strand_drives, id, err) < 0 ||
        db_list(db, &session_table, "WHERE node_id = $1 AND stopped_at = 0", id, &sessions, err) <
            0)
        return -1;
    for (size_t i = 0; i < sessions.count; i++) {
        struct session *session = db_rows_at(&sessions, i);
        if (strand_workspace(db, session, err) < 0 || settle_lost(db, session, node, err) < 0)
            return -1;
    }
    return (int64_t)sessions.count;
}

int stranded_give_up(struct db *db, const char *of, struct strings *freed, struct error *err)
{
    return remove_where(db, "WHERE stranded_of = $1", of, freed, err);
}

int stranded_give_up_node(struct db *db, const char *node_id, struct strings *freed,
                          struct error *err)
{
    return remove_where(db, "WHERE node_id = $1", node_id, freed, err);
}

int stranded_await(struct core *core, const char *of, struct error *err)
{
    static const char coming[] =
        "SELECT 1 FROM attachments JOIN nodes ON nodes.id = node_id WHERE stranded_of = $1"
        " AND " NODE_IS_PRESENT;
    for (int64_t until = deadline_in(AWAIT_MS); in_cluster(core); sleep_ms(POLL_MS)) {
        auto_db db = store_read(core->store);
        int found = db_run(db, coming, DB_ARGS(DB_TEXT(of)), err);
        if (found <= 0)
            return found;
        if (monotonic_ms() >= until)
            return fail(err, 503, "upload_pending",
                        "its disk is on a node that has just come back");
    }
    return 0;
}

/* Returns 1 with the top sealed, or 0 if there is none to keep. */
static int seal_top(struct core *core, const struct attachment *disk, struct layer *ret,
                    struct error *err)
{
    keeper_end_leftover(core, disk->session_id);
    /* A live seal was under way, so what the top stands on is not known. */
    if (*disk->pending_layer_id)
        return 0;
    if (layer_finish(core, disk->session_id, disk->id, ret, err) < 0)
        return err->status == 404 ? 0 : -1;
    layer_set_clean(core, ret, false);
    /* What it began from is whole, and is the better choice. */
    return !*ret->damage;
}

static int store_disk(struct core *core, const struct attachment *disk, struct layer *layer,
                      struct error *err)
{
    bool is_drive = !text_equal(disk->stranded_of, disk->session_id);
    auto_strings freed = {0};
    auto_db db = store_begin(core->store, err);
    int wanted =
        db ? db_run(db, "SELECT 1 FROM attachments WHERE id = $1", DB_ARGS(DB_TEXT(disk->id)), err)
           : -1;
    bool keeps = wanted > 0 && layer;
    if (wanted < 0 ||
        (keeps && (is_drive ? drive_add_layer(db, disk->stranded_of, layer, err)
                            : settle_found(db, disk->session_id, layer, &freed, err)) < 0) ||
        remove_where(db, "WHERE id = $1", disk->id, &freed, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    layers_discard(core, &freed);
    if (!keeps) {
        unlink(HOME_LAYER(&core->host.home, disk->id));
        return 0;
    }
    compaction_request(core, disk->id);
    log_line("%s of %s has come back with this node", is_drive ? "a drive" : "the disk",
             disk->sandbox_name);
    return 0;
}

static int take_back(struct core *core, const struct attachment *disk, struct error *err)
{
    struct layer layer;
    int sealed = seal_top(core, disk, &layer, err);
    if (sealed < 0)
        return -1;
    /* A resume that is under way elsewhere has chosen its snapshot, and gives this disk up. */
    auto_session session = {0};
    auto_turn turn = {0};
    if (session_get(core, disk->session_id, &session, err) < 0
            ? err->status != 404
            : turn_take(core, session.project_id, session.sandbox_name, &turn, err) < 0)
        return -1;
    return store_disk(core, disk, sealed ? &layer : NULL, err);
}

int stranded_take_back(struct core *core, struct error *err)
{
    auto_rows disks = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &attachment_table, "WHERE node_id = $1 AND stranded_of <> ''",
                DB_ARGS(DB_TEXT(core->node_id)), &disks, err) < 0)
        return -1;
    db_release(&db);
    int result = 0;
    for (size_t i = 0; i < disks.count; i++) {
        struct error failure;
        if (take_back(core, db_rows_at(&disks, i), &failure) < 0) {
            *err = failure;
            result = -1;
        }
    }
    return result;
}
