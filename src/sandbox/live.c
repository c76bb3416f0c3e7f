#include "sandbox/live.h"

#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "core/holds.h"
#include "core/keepers.h"
#include "sandbox/drives.h"
#include "storage/compaction.h"
#include "storage/layers.h"

/* Held by a session's id, from before a seal's intent is stored until its outcome is. */
#define SEAL_SCOPE "seal"
#define PENDING_PREFIX "lyr_"
/* Longer than a keeper waits for its guest to flush, freeze and thaw. */
#define SEAL_MS 240000
#define ADOPT_MS 2000

/* A disk that a session writes: its workspace, or one of its drives. */
struct written {
    char top_id[ID_SIZE], session_id[ID_SIZE], sandbox_id[ID_SIZE];
    char drive_id[ID_SIZE]; /* empty for a workspace */
    char base_id[ID_SIZE], pending_id[ID_SIZE];
};

/* A workspace's top has its session's id. Fails with 410 if the disk is no longer written. */
static int load(struct db *db, const char *session_id, const char *top_id, struct written *ret,
                struct error *err)
{
    auto_session session = {0};
    struct attachment attachment = {0};
    bool is_drive = !text_equal(top_id, session_id);
    int found = db_get_by_key(db, &session_table, session_id, &session, err);
    if (found > 0 && is_drive)
        found = db_get_by_key(db, &attachment_table, top_id, &attachment, err);
    if (found <= 0 || session.stopped_at)
        return found < 0 ? -1 : link_fail_stopped(err);
    TEXT_COPY(ret->top_id, top_id);
    TEXT_COPY(ret->session_id, session_id);
    TEXT_COPY(ret->sandbox_id, session.sandbox_id);
    TEXT_COPY(ret->drive_id, attachment.drive_id);
    TEXT_COPY(ret->base_id, is_drive ? attachment.base_layer_id : session.base_layer_id);
    TEXT_COPY(ret->pending_id, is_drive ? attachment.pending_layer_id : session.pending_layer_id);
    return 0;
}

static int read_disk(struct core *core, const char *session_id, const char *top_id,
                     struct written *ret, struct error *err)
{
    auto_db db = store_read(core->store);
    return load(db, session_id, top_id, ret, err);
}

/* Commits the disk's base and pending layers. */
static int save(struct db *db, const struct written *disk, struct error *err)
{
    const char *sql = PATH("UPDATE %s SET base_layer_id = $1, pending_layer_id = $2 WHERE id = $3",
                           *disk->drive_id ? attachment_table.name : session_table.name);
    struct db_values args =
        DB_ARGS(DB_TEXT(disk->base_id), DB_TEXT(disk->pending_id), DB_TEXT(disk->top_id));
    return db_run(db, sql, args, err) < 0 ? -1 : db_commit(db, err);
}

static int store_pending(struct core *core, struct written *disk, const char *id, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    struct written now;
    if (!db || load(db, disk->session_id, disk->top_id, &now, err) < 0)
        return -1;
    TEXT_COPY(now.pending_id, id);
    *disk = now;
    return save(db, disk, err);
}

static int add_workspace_layer(struct db *db, const struct written *disk, struct layer *layer,
                               struct error *err)
{
    auto_sandbox sandbox = {0};
    if (db_get_by_key(db, &sandbox_table, disk->sandbox_id, &sandbox, err) < 0)
        return -1;
    TEXT_COPY(layer->parent_id, disk->base_id);
    TEXT_COPY(layer->project_id, sandbox.project_id);
    TEXT_COPY(layer->sandbox_id, sandbox.id);
    layer->disk_bytes = sandbox.disk_bytes;
    return db_insert(db, &layer_table, layer, err);
}

static int store_sealed(struct core *core, struct written *disk, bool is_clean, struct error *err)
{
    struct layer layer;
    if (layer_finish(core, disk->session_id, disk->pending_id, &layer, err) < 0)
        return -1;
    layer_set_clean(core, &layer, is_clean);
    auto_db db = store_begin(core->store, err);
    if (!db || (*disk->drive_id ? drive_add_layer(db, disk->drive_id, &layer, err)
                                : add_workspace_layer(db, disk, &layer, err)) < 0)
        return -1;
    TEXT_COPY(disk->base_id, layer.id);
    *disk->pending_id = '\0';
    if (save(db, disk, err) < 0)
        return -1;
    db_release(&db);
    compaction_request(core, layer.id);
    return 0;
}

int live_clear_up_seal(struct core *core, const char *top_id, const char *pending_id,
                       struct error *err)
{
    const char *top = HOME_LAYER(&core->host.home, top_id);
    const char *pending = HOME_LAYER(&core->host.home, pending_id);
    struct stat above, below;
    bool exists = stat(pending, &below) == 0;
    if (!exists && errno != ENOENT)
        return fail_internal(err, "look for %s: %m", pending);
    bool has_top = stat(top, &above) == 0;
    if (!has_top && errno != ENOENT)
        return fail_internal(err, "look for %s: %m", top);
    bool is_sealed = exists && !(has_top && above.st_ino == below.st_ino);
    unlink(PATH("%s.draft", top));
    /* A power cut must not bring back other names than those that the store is told of. */
    if ((exists && !is_sealed && unlink(pending) < 0) || file_sync_parent(top) < 0)
        return fail_internal(err, "clear up after a seal of %s: %m", top);
    return is_sealed;
}

/* Stores what the files say, which nothing may be changing. */
static int resolve(struct core *core, struct written *disk, bool is_clean, struct error *err)
{
    int sealed = live_clear_up_seal(core, disk->top_id, disk->pending_id, err);
    if (sealed < 0)
        return -1;
    return sealed ? store_sealed(core, disk, is_clean, err) : store_pending(core, disk, "", err);
}

static json_t *ask_keeper(struct core *core, const char *session_id, json_t *request,
                          int64_t patience_ms, struct error *err)
{
    auto_link link = link_over(-1);
    if (keeper_request(core, session_id, request, &link, err) < 0)
        return NULL;
    return link_receive(&link, deadline_in(patience_ms), err);
}

/* Of a session that is ending, the VMM may still write either file. That is left to its settling.
 */
static int resolve_running(struct core *core, struct written *disk, int64_t patience_ms,
                           struct error *err)
{
    const char *id = disk->session_id;
    auto_json *idle = ask_keeper(core, id, JSON("{ss}", "op", "seal"), patience_ms, err);
    /* A keeper that does not know the operation has none under way. */
    if (!idle && err->status != 400)
        return -1;
    auto_json *status = ask_keeper(core, id, JSON("{ss}", "op", "status"), patience_ms, err);
    return status ? resolve(core, disk, false, err) : -1;
}

static int seal(struct core *core, const char *session_id, const char *top_id, struct sealing *ret,
                struct error *err)
{
    HOLD_NAME(core, SEAL_SCOPE, session_id);
    struct written disk;
    char id[ID_SIZE];
    id_generate(PENDING_PREFIX, id);
    if (read_disk(core, session_id, top_id, &disk, err) < 0 ||
        (*disk.pending_id && resolve_running(core, &disk, SEAL_MS, err) < 0) ||
        store_pending(core, &disk, id, err) < 0)
        return -1;

    const struct home *home = &core->host.home;
    /* Any number of sandboxes may mount a drive, and its writer's chain should not grow for it. */
    json_t *request = JSON("{ss ss ss sb}", "op", "seal", "layer", HOME_LAYER(home, top_id), "as",
                           HOME_LAYER(home, id), "ifChanged", *disk.drive_id != '\0');
    auto_json *reply = ask_keeper(core, session_id, request, SEAL_MS, err);
    if (!reply) {
        /* If the session is ending, that says more than the step at which the seal noticed. */
        struct error later;
        if (resolve_running(core, &disk, ADOPT_MS, &later) < 0 &&
            (later.status == 410 || later.status == 422))
            *err = later;
        return -1;
    }
    if (resolve(core, &disk, true, err) < 0)
        return -1;
    TEXT_COPY(ret->layer_id, disk.base_id);
    ret->paused_us = json_int_at(reply, "pausedUs");
    return 0;
}

int live_seal_workspace(struct core *core, const char *session_id, struct sealing *ret,
                        struct error *err)
{
    return seal(core, session_id, session_id, ret, err);
}

int live_seal_drive(struct core *core, const struct attachment *writer, struct error *err)
{
    return seal(core, writer->session_id, writer->id, &(struct sealing){0}, err);
}

static int resolve_all(struct core *core, const char *session_id, bool is_running,
                       struct error *err)
{
    HOLD_NAME(core, SEAL_SCOPE, session_id);
    auto_rows drives = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &attachment_table, "WHERE session_id = $1 AND pending_layer_id <> ''",
                DB_ARGS(DB_TEXT(session_id)), &drives, err) < 0)
        return -1;
    db_release(&db);
    for (size_t i = 0; i <= drives.count; i++) {
        const char *top_id =
            i < drives.count ? ((struct attachment *)db_rows_at(&drives, i))->id : session_id;
        struct written disk = {0};
        if (read_disk(core, session_id, top_id, &disk, err) < 0)
            return err->status == 410 ? 0 : -1;
        if (*disk.pending_id && (is_running ? resolve_running(core, &disk, ADOPT_MS, err)
                                            : resolve(core, &disk, false, err)) < 0)
            return -1;
    }
    return 0;
}

int live_settle(struct core *core, const char *session_id, struct error *err)
{
    return resolve_all(core, session_id, false, err);
}

void live_adopt(struct core *core, const char *session_id)
{
    struct error err;
    if (resolve_all(core, session_id, true, &err) < 0)
        log_line("a seal in %s is left for later: %s", session_id, err.message);
}
