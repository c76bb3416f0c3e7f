#include "sandbox/drives.h"

#include <inttypes.h>

#include "access/projects.h"
#include "base/cache.h"
#include "base/text.h"
#include "capacity/admission.h"
#include "capacity/quotas.h"
#include "disk/workspace.h"
#include "sandbox/live.h"
#include "sandbox/remote.h"
#include "sandbox/sessions.h"
#include "sandbox/stranded.h"
#include "sandbox/wishes.h"
#include "storage/layers.h"

#define DRIVE_ID_PREFIX "drv_"
/* A quarter of it is the journal. */
#define DRIVE_BYTES_MIN (16 * MIB)
#define BLANK_FILE "blank.qcow2"
#define BLANKS_KEPT 16

#define fail_conflict(err, ...) fail(err, 409, "conflict", __VA_ARGS__)

static int lookup(struct db *db, const char *project_id, const char *name_or_id, struct drive *ret,
                  struct error *err)
{
    return db_get(db, &drive_table,
                  id_is_valid(DRIVE_ID_PREFIX, name_or_id) ? "WHERE project_id = $1 AND id = $2"
                                                           : "WHERE project_id = $1 AND name = $2",
                  DB_ARGS(DB_TEXT(project_id), DB_TEXT(name_or_id)), ret, err);
}

int drive_find(struct db *db, const char *project_id, const char *name_or_id, struct drive *ret,
               struct error *err)
{
    int found = lookup(db, project_id, name_or_id, ret, err);
    return found == 0 ? fail_missing(err, "there is no drive \"%.128s\"", name_or_id)
                      : MIN(found, 0);
}

int drive_get(struct core *core, const char *project_id, const char *name_or_id, struct drive *ret,
              struct error *err)
{
    auto_db db = store_read(core->store);
    return drive_find(db, project_id, name_or_id, ret, err);
}

int drive_find_writer(struct db *db, const char *drive_id, struct attachment *ret,
                      struct error *err)
{
    return db_get(db, &attachment_table, "WHERE drive_id = $1 AND is_writer = 1",
                  DB_ARGS(DB_TEXT(drive_id)), ret, err);
}

/* Gives it its id and its name, and commits it. */
static int store_new(struct db *db, struct drive *drive, const char *name, struct error *err)
{
    if (id_is_valid(DRIVE_ID_PREFIX, name))
        return fail_input(err, "a drive's name cannot have the form of a drive's id");
    id_generate(DRIVE_ID_PREFIX, drive->id);
    TEXT_COPY(drive->name, name);
    drive->created_at = drive->updated_at = epoch_ms();
    if (project_check_exists(db, drive->project_id, err) < 0 ||
        db_insert(db, &drive_table, drive, err) < 0)
        return -1;
    return db_commit(db, err);
}

int drive_ensure(struct core *core, const struct project *project, const struct drive_wish *wish,
                 struct drive *ret, struct error *err)
{
    auto_db db = store_read(core->store);
    int found = lookup(db, project->id, wish->name, ret, err);
    db_release(&db);
    if (found != 0)
        return MIN(found, 0);

    int64_t limit = core->host.settings.drive_size_limit;
    int64_t bytes = wish->max_bytes ? wish->max_bytes : MIN(core->host.settings.drive_size, limit);
    if (bytes < DRIVE_BYTES_MIN || bytes > limit)
        return fail_input(err,
                          "maxSizeBytes must be from %" PRId64 " to %" PRId64 " (drive-size-limit)",
                          (int64_t)DRIVE_BYTES_MIN, limit);
    if (quota_check_storage(core, project, err) < 0 || !(db = store_begin(core->store, err)))
        return -1;
    found = lookup(db, project->id, wish->name, ret, err);
    if (found != 0)
        return MIN(found, 0);
    *ret = (struct drive){.max_bytes = bytes};
    TEXT_COPY(ret->project_id, project->id);
    TEXT_COPY(ret->region, wish->region ? wish->region : wish_default_region(core, project));
    return store_new(db, ret, wish->name, err) < 0 ? -1 : 1;
}

int drive_add_layer(struct db *db, const char *drive_id, struct layer *layer, struct error *err)
{
    struct drive drive;
    int found = db_get_by_key(db, &drive_table, drive_id, &drive, err);
    if (found <= 0)
        return found < 0 ? -1 : fail_internal(err, "the store has lost the drive %s", drive_id);
    TEXT_COPY(layer->parent_id, drive.layer_id);
    TEXT_COPY(layer->project_id, drive.project_id);
    TEXT_COPY(layer->drive_id, drive.id);
    layer->disk_bytes = drive_disk_bytes(&drive);
    TEXT_COPY(drive.layer_id, layer->id);
    drive.updated_at = epoch_ms();
    if (db_insert(db, &layer_table, layer, err) < 0)
        return -1;
    return db_update(db, &drive_table, &drive, err);
}

/* Returns 1 if a session that has started writes the drive. */
static int find_started_writer(struct core *core, const struct drive *drive, struct attachment *ret,
                               struct error *err)
{
    auto_db db = store_read(core->store);
    int found = drive_find_writer(db, drive->id, ret, err);
    return found > 0 ? *ret->session_id != '\0' : found;
}

int drive_capture(struct core *core, const struct drive *drive, struct error *err)
{
    struct attachment writer;
    int found = find_started_writer(core, drive, &writer, err);
    if (found <= 0)
        return found;
    if (!text_equal(writer.node_id, core->node_id))
        return remote_drive_capture(core, &writer, err);
    if (live_seal_drive(core, &writer, err) == 0 ||
        session_await_if_ending(core, writer.session_id, err) == 0)
        return 0;
    return fail_context(err, "capture the drive \"%s\" from the sandbox \"%s\"", drive->name,
                        writer.sandbox_name);
}

int drive_await_leaving_writer(struct core *core, const struct drive *drive, struct error *err)
{
    struct attachment writer;
    int found = find_started_writer(core, drive, &writer, err);
    return found <= 0 ? found : MIN(session_is_running(core, writer.session_id, err), 0);
}

int drive_check_written(const struct drive *drive, struct error *err)
{
    if (*drive->layer_id)
        return 0;
    return fail(err, 409, "drive_not_initialized",
                "the drive \"%s\" holds nothing yet; mount it read-write first", drive->name);
}

static int check_name_free(struct db *db, const char *project_id, const char *name,
                           struct error *err)
{
    int found = lookup(db, project_id, name, &(struct drive){0}, err);
    return found > 0 ? fail_conflict(err, "the drive \"%s\" already exists", name) : found;
}

int drive_fork(struct core *core, const struct project *project, const char *source,
               const char *name, struct drive *ret, struct error *err)
{
    struct drive parent;
    auto_db db = store_read(core->store);
    if (drive_find(db, project->id, source, &parent, err) < 0 ||
        check_name_free(db, project->id, name, err) < 0)
        return -1;
    db_release(&db);
    if (quota_check_storage(core, project, err) < 0 || drive_capture(core, &parent, err) < 0)
        return -1;

    db = store_begin(core->store, err);
    if (!db || drive_find(db, project->id, parent.id, ret, err) < 0 ||
        drive_check_written(ret, err) < 0 || check_name_free(db, project->id, name, err) < 0)
        return -1;
    TEXT_COPY(ret->parent_id, parent.id);
    TEXT_COPY(ret->root_id, *parent.root_id ? parent.root_id : parent.id);
    return store_new(db, ret, name, err);
}

int drive_delete(struct core *core, const char *project_id, const char *name_or_id,
                 struct drive *ret, struct error *err)
{
    if (drive_get(core, project_id, name_or_id, ret, err) < 0 ||
        drive_await_leaving_writer(core, ret, err) < 0)
        return -1;
    admission_drop_ballast_if_full(core);
    struct attachment user;
    auto_db db = store_begin(core->store, err);
    if (!db || drive_find(db, project_id, name_or_id, ret, err) < 0)
        return -1;
    struct db_values id = DB_ARGS(DB_TEXT(ret->id));
    int used = db_get(db, &attachment_table, "WHERE drive_id = $1", id, &user, err);
    if (used > 0)
        return fail_conflict(err, "the drive \"%s\" is attached to the sandbox \"%s\"", ret->name,
                             user.sandbox_name);
    auto_strings freed = {0};
    if (used < 0 || stranded_give_up(db, ret->id, &freed, err) < 0 ||
        db_run(db, "DELETE FROM drives WHERE id = $1", id, err) < 0 ||
        layers_release(db, ret->layer_id, &freed, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    layers_discard(core, &freed);
    return 0;
}

int64_t drive_disk_bytes(const struct drive *drive)
{
    return drive->max_bytes / MIB * MIB;
}

static int build_blank(const char *dir, const void *bytes, struct error *err)
{
    auto_fd fd = drive_format(PATH("%s/" BLANK_FILE, dir), *(const int64_t *)bytes, err);
    return MIN(fd, 0);
}

json_t *drive_blank(const struct core *core, const struct drive *drive, struct error *err)
{
    int64_t bytes = drive_disk_bytes(drive);
    const char *blanks = PATH("%s/drives", core->host.home.cache);
    const char *entry = PATH("%s/" WORKSPACE_FORMAT "-%" PRId64, blanks, bytes);
    /* Before, so that it cannot remove the one that is needed. */
    if (!file_exists(entry))
        cache_trim(blanks, BLANKS_KEPT - 1);
    if (cache_ensure(entry, build_blank, &bytes, err) == 0)
        return json_string(PATH("%s/" BLANK_FILE, entry));
    error_prefix(err, "format the drive \"%s\"", drive->name);
    return NULL;
}
