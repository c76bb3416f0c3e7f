#include "upkeep/upkeep.h"

#include <sys/stat.h>

#include "sandbox/retention.h"
#include "storage/compaction.h"
#include "storage/images.h"
#include "storage/layers.h"
#include "storage/replica_collect.h"

static int64_t count_expired(struct core *core, int64_t now, struct error *err)
{
    static const char expired[] = "SELECT COUNT(*) FROM snapshots WHERE status = 'created'"
                                  " AND expires_at > 0 AND expires_at <= $1";
    int64_t count;
    auto_db db = store_read(core->store);
    return db_number(db, expired, DB_ARGS(DB_INT(now)), &count, err) < 0 ? -1 : count;
}

/* Returns how many went. */
static int64_t expire_snapshots(struct core *core, struct error *err)
{
    int64_t now = epoch_ms(), due = count_expired(core, now, err), left = due;
    for (int64_t before = INT64_MAX; left > 0 && left < before;) {
        before = left;
        left = retention_expire_snapshots(core, err) < 0 ? -1 : count_expired(core, now, err);
    }
    return left < 0 ? -1 : due - left;
}

/* By how much these layers have shrunk. Those that sandboxes have added meanwhile do not count. */
static int64_t measure_shrinking(struct core *core, const struct db_rows *before, struct error *err)
{
    int64_t freed = 0;
    auto_db db = store_read(core->store);
    for (size_t i = 0; i < before->count; i++) {
        const struct layer *layer = db_rows_at(before, i);
        int64_t size;
        if (db_number(db, "SELECT size_bytes FROM layers WHERE id = $1",
                      DB_ARGS(DB_TEXT(layer->id)), &size, err) < 0)
            return -1;
        freed += layer->size_bytes - size;
    }
    return MAX(freed, 0);
}

static int remove_strays(struct core *core, int64_t *ret_files, int64_t *ret_bytes,
                         struct error *err)
{
    auto_strings strays = {0};
    if (layers_list_strays(core, STRAY_IDLE_MS, &strays, err) < 0)
        return -1;
    for (size_t i = 0; i < strays.count; i++) {
        struct stat status;
        if (lstat(strays.items[i], &status) < 0 || unlink(strays.items[i]) < 0)
            continue;
        ++*ret_files;
        *ret_bytes += status.st_blocks * 512;
    }
    return 0;
}

/* Their bytes are not this disk's, and so are no part of freedBytes. */
static void collect_objects(struct core *core, json_t *report)
{
    struct collected collected = {0};
    struct error err;
    if (collect_all(core, &collected, &err) < 0)
        json_put_text(report, "warning", err.message);
    json_t *freed = json_object_get(report, "freed");
    json_put_int(freed, "objects", collected.objects);
    json_put_int(freed, "objectBytes", collected.bytes);
}

json_t *upkeep_collect(struct core *core, struct error *err)
{
    auto_rows before = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &layer_table, "", DB_NO_ARGS, &before, err) < 0)
        return NULL;
    db_release(&db);

    /* Merges come last, as they need the room that the rest makes. */
    int64_t snapshots, image_bytes = 0, stray_files = 0, stray_bytes = 0;
    if ((snapshots = expire_snapshots(core, err)) < 0 ||
        remove_strays(core, &stray_files, &stray_bytes, err) < 0 ||
        images_collect(core, &image_bytes, err) < 0)
        return NULL;
    struct error unmerged;
    bool merged = compaction_finish(core, &unmerged) == 0;
    int64_t layer_bytes = measure_shrinking(core, &before, err);
    if (layer_bytes < 0)
        return NULL;
    json_t *report =
        JSON("{sI s{sI sI sI sI sI} ss*}", "freedBytes",
             (json_int_t)(layer_bytes + image_bytes + stray_bytes), "freed", "snapshots",
             (json_int_t)snapshots, "layerBytes", (json_int_t)layer_bytes, "imageBytes",
             (json_int_t)image_bytes, "strayFiles", (json_int_t)stray_files, "strayBytes",
             (json_int_t)stray_bytes, "warning", merged ? NULL : unmerged.message);
    if (in_cluster(core))
        collect_objects(core, report);
    return report;
}
