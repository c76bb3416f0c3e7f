#include "storage/layers.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/text.h"
#include "capacity/usage.h"
#include "disk/workspace.h"
#include "storage/compaction.h"
#include "storage/layers_check.h"
#include "storage/layers_pins.h"
#include "storage/layers_tool.h"
#include "storage/replica_cache.h"
#include "storage/replica_ledger.h"

/* A stop waits for the checksum of a layer up to this size. Larger ones get theirs later. */
#define CHECKSUM_AT_ONCE (8 * MIB)

int layer_finish(struct core *core, const char *session_id, const char *id, struct layer *ret,
                 struct error *err)
{
    auto_db db = store_read(core->store);
    int by_container = db_run(db, "SELECT 1 FROM sessions WHERE id = $1 AND engine = $2",
                              DB_ARGS(DB_TEXT(session_id), DB_TEXT(engine_container.name)), err);
    db_release(&db);
    if (by_container < 0)
        return -1;
    struct layer layer = {.by_container = by_container};
    TEXT_COPY(layer.id, id);
    TEXT_COPY(layer.file, id);
    TEXT_COPY(layer.node_id, core->node_id);
    if (layer_seal(HOME_LAYER(&core->host.home, id), &layer.size_bytes, err) < 0 ||
        layer_describe(core, &layer, layer.size_bytes <= CHECKSUM_AT_ONCE, err) < 0)
        return -1;
    *ret = layer;
    return 0;
}

void layer_set_clean(struct core *core, struct layer *layer, bool is_clean)
{
    struct error err;
    layer->is_clean = is_clean;
    if (is_clean || run_check_structure(core, layer, &err) == 0 || err.status != 400)
        return;
    TEXT_COPY(layer->damage, err.message);
    text_make_printable(layer->damage);
}

int layers_quota_room(struct db *db, const char *project_id, int64_t *ret, struct error *err)
{
    int64_t quota;
    if (db_number(db, "SELECT max_storage FROM projects WHERE id = $1",
                  DB_ARGS(DB_TEXT(project_id)), &quota, err) < 0)
        return -1;
    int64_t stored = quota ? usage_stored_bytes(db, project_id, err) : 0;
    *ret = quota ? quota - stored : INT64_MAX;
    return stored < 0 ? -1 : 0;
}

int layers_release(struct db *db, const char *top, struct strings *freed, struct error *err)
{
    static const char unused[] =
        "WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM layers above WHERE above.parent_id = $1)"
        " AND NOT " LAYER_IS_HELD;
    char id[ID_SIZE];
    struct layer layer;
    for (TEXT_COPY(id, top); *id; TEXT_COPY(id, layer.parent_id)) {
        int found = db_get(db, &layer_table, unused, DB_ARGS(DB_TEXT(id)), &layer, err);
        if (found <= 0)
            return found;
        if (db_run(db, "DELETE FROM layers WHERE id = $1", DB_ARGS(DB_TEXT(id)), err) < 0 ||
            object_doom(db, layer.object, err) < 0)
            return -1;
        strings_add(freed, layer.file);
    }
    return 0;
}

void layers_discard(struct core *core, const struct strings *freed)
{
    for (size_t i = 0; i < freed->count; i++)
        pin_doom(core, freed->items[i]);
    compaction_request(core, "");
    if (in_cluster(core))
        cache_request();
}

/* A top is named for its session or attachment, and a keeper's draft of it adds a suffix. */
int layer_file_is_named(struct core *core, const char *file, struct error *err)
{
    static const char named[] =
        "SELECT 1 FROM layers WHERE file = $1 UNION ALL"
        " SELECT 1 FROM sessions WHERE stopped_at = 0 AND id = $1 UNION ALL"
        " SELECT 1 FROM sessions WHERE stopped_at = 0 AND pending_layer_id = $1 UNION ALL"
        " SELECT 1 FROM attachments WHERE $1 IN (id, pending_layer_id)";
    /* What does not look like an id is the operator's. */
    const char *digits = strchr(file, '_');
    if (!digits || !id_is_valid("_", digits))
        return 1;
    /* In this order: a new file keeps its pin until its row is stored. */
    if (pin_exists(file))
        return 1;
    auto_db db = store_read(core->store);
    return db_run(db, named, DB_ARGS(DB_TEXT(file)), err);
}

/* A machine in the pool has no row, and may wait for days, but it keeps its top locked. */
static bool is_abandoned(const char *path, int64_t idle_ms)
{
    struct stat status;
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           (idle_ms == 0 ||
            (epoch_ms() - status.st_mtime * 1000 >= idle_ms && flock(fd, LOCK_SH | LOCK_NB) == 0));
}

int layers_list_strays(struct core *core, int64_t idle_ms, struct strings *into, struct error *err)
{
    auto_strings names = {0};
    if (dir_list(HOME_LAYERS(&core->host.home), &names) < 0)
        return fail_internal(err, "list the layers: %m");
    for (size_t i = 0; i < names.count; i++) {
        char *file = names.items[i];
        const char *path = PATH("%s/%s", HOME_LAYERS(&core->host.home), file);
        file[strcspn(file, ".")] = '\0';
        int named = layer_file_is_named(core, file, err);
        if (named < 0)
            return -1;
        if (!named && is_abandoned(path, idle_ms))
            strings_add(into, path);
    }
    return 0;
}

int layers_sweep(struct core *core, struct error *err)
{
    auto_strings strays = {0};
    if (layers_list_strays(core, 0, &strays, err) < 0)
        return -1;
    for (size_t i = 0; i < strays.count; i++)
        unlink(strays.items[i]);
    return 0;
}
