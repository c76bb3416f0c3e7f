#include "sandbox/stranded.h"

#include "base/log.h"
#include "base/text.h"
#include "cluster/roster.h"
#include "cluster/turns.h"
#include "core/isolation.h"
#include "core/keepers.h"
#include "sandbox/drives.h"
#include "sandbox/live.h"
#include "sandbox/sessions.h"
#include "sandbox/settle.h"
#include "storage/compaction.h"
#include "storage/layers.h"

#define AWAIT_MS 60000
#define POLL_MS 100

static bool is_drive(const struct attachment *disk)
{
    return !text_equal(disk->stranded_of, disk->session_id);
}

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

static int strand(struct db *db, const struct session *session, struct error *err)
{
    static const char drives[] =
        "UPDATE attachments SET stranded_of = drive_id, drive_id = '', is_writer = 0,"
        " by_container = $2 WHERE session_id = $1 AND is_writer = 1";
    struct attachment workspace = {.by_container =
                                       isolation_of_engine(session->engine) == ISOLATION_CONTAINER};
    if (db_run(db, drives, DB_ARGS(DB_TEXT(session->id), DB_INT(workspace.by_container)), err) < 0)
        return -1;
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
        "WHERE node_id = $1 AND stranded_of = '' AND (is_writer = 0 OR session_id NOT IN"
        " (SELECT id FROM sessions WHERE node_id = $1 AND stopped_at = 0))";
    struct db_values id = DB_ARGS(DB_TEXT(node->id));
    auto_strings freed = {0};
    auto_rows sessions = {0};
    if (remove_where(db, unwritten, node->id, &freed, err) < 0 ||
        db_list(db, &session_table, "WHERE node_id = $1 AND stopped_at = 0", id, &sessions, err) <
            0)
        return -1;
    for (size_t i = 0; i < sessions.count; i++) {
        struct session *session = db_rows_at(&sessions, i);
        if (strand(db, session, err) < 0 || settle_lost(db, session, node, err) < 0)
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

int stranded_explain(struct core *core, const char *session_id, struct error *err)
{
    struct node node;
    auto_db db = store_read(core->store);
    if (db_get(db, &node_table,
               "WHERE id IN (SELECT node_id FROM attachments WHERE stranded_of = $1)",
               DB_ARGS(DB_TEXT(session_id)), &node, &(struct error){0}) <= 0)
        return -1;
    struct error cause = *err;
    return fail(err, cause.status, cause.code,
                "%s; its disk is on the lost node %s, and returns with that", cause.message,
                node.name);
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

/* What a session wrote to a disk, lowest first. There are two if a live seal was under way. */
struct found {
    struct layer layers[2];
    size_t count;
};

/* Returns 0 if the file is missing or damaged: what lies beneath is then the better choice. */
static int seal_file(struct core *core, const struct attachment *disk, const char *id,
                     struct found *into, struct error *err)
{
    struct layer *layer = &into->layers[into->count];
    if (layer_finish(core, disk->session_id, id, layer, err) < 0)
        return err->status == 404 ? 0 : -1;
    layer->by_container = disk->by_container;
    layer_set_clean(core, layer, false);
    if (*layer->damage)
        return 0;
    into->count++;
    return 1;
}

static int seal_files(struct core *core, const struct attachment *disk, struct found *into,
                      struct error *err)
{
    const char *pending = disk->pending_layer_id;
    keeper_end_leftover(core, disk->session_id);
    int has_two = *pending ? live_clear_up_seal(core, disk->id, pending, err) : 0;
    if (has_two < 0)
        return -1;
    int has_footing = has_two ? seal_file(core, disk, pending, into, err) : 1;
    return has_footing > 0 ? seal_file(core, disk, disk->id, into, err) : has_footing;
}

static int store_layers(struct db *db, const struct attachment *disk, struct found *found,
                        struct strings *freed, struct error *err)
{
    if (!is_drive(disk))
        return settle_found(db, disk->session_id, found->layers, found->count, freed, err);
    for (size_t i = 0; i < found->count; i++)
        if (drive_add_layer(db, disk->stranded_of, &found->layers[i], err) < 0)
            return -1;
    return 0;
}

/* Its row may be gone because an earlier try, whose commit seemed to fail, has stored it. */
static void remove_if_unnamed(struct core *core, const char *file)
{
    if (*file && layer_file_is_named(core, file, &(struct error){0}) == 0)
        unlink(HOME_LAYER(&core->host.home, file));
}

static int store_disk(struct core *core, const struct attachment *disk, struct found *found,
                      struct error *err)
{
    auto_strings freed = {0};
    auto_db db = store_begin(core->store, err);
    int wanted =
        db ? db_run(db, "SELECT 1 FROM attachments WHERE id = $1", DB_ARGS(DB_TEXT(disk->id)), err)
           : -1;
    bool keeps = wanted > 0 && found->count > 0;
    if (wanted < 0 || (keeps && store_layers(db, disk, found, &freed, err) < 0) ||
        remove_where(db, "WHERE id = $1", disk->id, &freed, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    layers_discard(core, &freed);
    remove_if_unnamed(core, disk->id);
    remove_if_unnamed(core, disk->pending_layer_id);
    if (!keeps)
        return 0;
    for (size_t i = 0; i < found->count; i++)
        compaction_request(core, found->layers[i].id);
    log_line("%s of %s has come back with this node", is_drive(disk) ? "a drive" : "the disk",
             disk->sandbox_name);
    return 0;
}

/* One that is under way elsewhere has chosen its snapshot, and gives this workspace up. */
static int outwait_resume(struct core *core, const char *session_id, struct turn *ret,
                          struct error *err)
{
    auto_session session = {0};
    if (session_get(core, session_id, &session, err) < 0)
        return err->status == 404 ? 0 : -1;
    return turn_take(core, session.project_id, session.sandbox_name, ret, err);
}

static int take_back(struct core *core, const struct attachment *disk, struct error *err)
{
    struct found found = {0};
    if (seal_files(core, disk, &found, err) < 0)
        return -1;
    auto_turn turn = {0};
    if (!is_drive(disk) && outwait_resume(core, disk->session_id, &turn, err) < 0)
        return -1;
    return store_disk(core, disk, &found, err);
}

int stranded_take_back(struct core *core, struct error *err)
{
    /* Drives first, since a resume waits for them in the turn that its workspace needs. */
    static const char own[] = "WHERE node_id = $1 AND stranded_of <> '' ORDER BY id = session_id";
    /* A shutdown's drain calls this too, and two must not seal one file. */
    static pthread_mutex_t taking = PTHREAD_MUTEX_INITIALIZER;
    HOLD(&taking);
    auto_rows disks = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &attachment_table, own, DB_ARGS(DB_TEXT(core->node_id)), &disks, err) < 0)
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
