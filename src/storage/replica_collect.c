#include "storage/replica_collect.h"

#include "storage/replica_errand.h"
#include "storage/replica_ledger.h"
#include "storage/replica_logs.h"

/* Lets downloads end. One that loses its object all the same reads its chain again. */
#define GRACE_MS 600000
#define PERIOD_MS 10000
#define SEARCH_PERIOD_MS 600000
#define BATCH 200

/* `sql` takes the time. */
static int doom_where(struct core *core, const char *sql, struct error *err)
{
    auto_db db = store_aside(core->store);
    return db_run(db, sql, DB_ARGS(DB_INT(epoch_ms())), err);
}

#define DOOM "UPDATE objects SET state = 'doomed', doomed_at = $1 WHERE "

static const char of_absent_nodes[] = DOOM "state = 'uploading' AND " NODE_IS_ABSENT;

/*
 * Layers and images doom theirs as they go, so this mostly finds logs. It needs no turn among the
 * writers: an object becomes stored in the same commit that names it.
 */
static const char unnamed[] =
    DOOM "state = 'stored'"
         " AND NOT EXISTS (SELECT 1 FROM layers WHERE object = objects.id AND object <> '')"
         " AND NOT EXISTS (SELECT 1 FROM images WHERE object = objects.id)"
         " AND NOT EXISTS (SELECT 1 FROM sessions WHERE object = objects.id AND object <> ''"
         "  AND logs_gone = 0)";

/* Those of an earlier daemon, and those that ended while the database was down. */
static int doom_own_abandoned(struct core *core, struct error *err)
{
    auto_rows rows = {0};
    auto_db db = store_aside(core->store);
    if (db_list(db, &object_table, "WHERE state = 'uploading' AND node_id = $1",
                DB_ARGS(DB_TEXT(core->node_id)), &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++) {
        const struct object *it = db_rows_at(&rows, i);
        if (!upload_is_under_way(it->id) &&
            db_run(db, DOOM "state = 'uploading' AND id = $2",
                   DB_ARGS(DB_INT(epoch_ms()), DB_TEXT(it->id)), err) < 0)
            return -1;
    }
    return 0;
}

static int delete_object(struct core *core, const struct object *object, struct error *err)
{
    struct bucket *bucket = ledger_bucket(core, err);
    if (!bucket || bucket_delete(bucket, object->id, err) < 0)
        return -1;
    /* An upload that has ended since has doomed it anew. */
    auto_db db = store_aside(core->store);
    return db_run(db, "DELETE FROM objects WHERE id = $1 AND doomed_at = $2",
                  DB_ARGS(DB_TEXT(object->id), DB_INT(object->doomed_at)), err);
}

enum share {
    SHARE_OWN,
    SHARE_OWN_AND_ABSENT,
    SHARE_ALL,
};

static int delete_doomed(struct core *core, int64_t until, enum share share,
                         struct collected *collected, struct error *err)
{
    static const char due[] = "WHERE state = 'doomed' AND doomed_at <= $1 AND (node_id = $2"
                              " OR $3 = 2 OR ($3 = 1 AND " NODE_IS_ABSENT ")) LIMIT $4";
    for (;;) {
        auto_rows rows = {0};
        auto_db db = store_read(core->store);
        if (db_list(db, &object_table, due,
                    DB_ARGS(DB_INT(until), DB_TEXT(core->node_id), DB_INT(share), DB_INT(BATCH)),
                    &rows, err) < 0)
            return -1;
        db_release(&db);
        for (size_t i = 0; i < rows.count; i++) {
            const struct object *it = db_rows_at(&rows, i);
            if (delete_object(core, it, err) < 0)
                return -1;
            collected->objects++;
            collected->bytes += it->size_bytes;
        }
        if (rows.count < BATCH)
            return 0;
    }
}

static int collect(struct core *core, struct error *err)
{
    static int64_t search_at;
    logs_expire_fetched(core);
    auto_db db = store_read(core->store);
    int has_senior = db_run(db, "SELECT 1 FROM nodes WHERE id < $1 AND " NODE_IS_PRESENT " LIMIT 1",
                            DB_ARGS(DB_TEXT(core->node_id)), err);
    db_release(&db);
    if (has_senior < 0 || doom_own_abandoned(core, err) < 0 ||
        (!has_senior && doom_where(core, of_absent_nodes, err) < 0))
        return -1;
    if (!has_senior && monotonic_ms() >= search_at) {
        if (doom_where(core, unnamed, err) < 0)
            return -1;
        search_at = deadline_in(SEARCH_PERIOD_MS);
    }
    return delete_doomed(core, epoch_ms() - GRACE_MS, has_senior ? SHARE_OWN : SHARE_OWN_AND_ABSENT,
                         &(struct collected){0}, err);
}

int collect_start(struct core *core, struct error *err)
{
    static struct errand collector = {collect, "objects cannot be collected for now", 0, PERIOD_MS};
    return errand_start(core, &collector, err);
}

struct search {
    struct core *core;
    json_t *strays; /* their sizes, by key */
};

/* A row comes before its object and goes after it, so one that was listed and has none is stray. */
static int note_if_stray(void *context, const char *key, int64_t bytes, struct error *err)
{
    struct search *search = context;
    if (!id_is_valid(OBJECT_PREFIX, key))
        return 0;
    auto_db db = store_read(search->core->store);
    int found = db_run(db, "SELECT 1 FROM objects WHERE id = $1", DB_ARGS(DB_TEXT(key)), err);
    if (found == 0)
        json_put_int(search->strays, key, bytes);
    return MIN(found, 0);
}

int collect_all(struct core *core, struct collected *ret, struct error *err)
{
    struct bucket *bucket = ledger_bucket(core, err);
    auto_json *strays = must(json_object());
    if (!bucket || doom_own_abandoned(core, err) < 0 ||
        doom_where(core, of_absent_nodes, err) < 0 || doom_where(core, unnamed, err) < 0 ||
        delete_doomed(core, INT64_MAX, SHARE_ALL, ret, err) < 0 ||
        bucket_list(bucket, note_if_stray, &(struct search){core, strays}, err) < 0)
        return -1;
    const char *key;
    json_t *bytes;
    json_object_foreach (strays, key, bytes) {
        if (bucket_delete(bucket, key, err) < 0)
            return -1;
        ret->objects++;
        ret->bytes += json_integer_value(bytes);
    }
    return 0;
}
