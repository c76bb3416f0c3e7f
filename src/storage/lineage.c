#include "storage/lineage.h"

#define NEWEST_FIRST " ORDER BY created_at DESC, id DESC"

int lineage_step(struct db *db, struct snapshot *snapshot, bool to_child, struct error *err)
{
    if (!to_child)
        return db_get_by_key(db, &snapshot_table, snapshot->parent_id, snapshot, err);
    struct db_values id = DB_ARGS(DB_TEXT(snapshot->id));
    int found =
        db_get(db, &snapshot_table, "WHERE parent_id = $1 AND status = 'created'" NEWEST_FIRST, id,
               snapshot, err);
    if (found != 0)
        return found;
    return db_get(db, &snapshot_table, "WHERE parent_id = $1" NEWEST_FIRST, id, snapshot, err);
}

int lineage_siblings(struct db *db, const struct snapshot *snapshot, struct db_rows *into,
                     struct error *err)
{
    if (!*snapshot->parent_id)
        return 0;
    return db_list(
        db, &snapshot_table, "WHERE parent_id = $1 AND id <> $2" NEWEST_FIRST " LIMIT $3",
        DB_ARGS(DB_TEXT(snapshot->parent_id), DB_TEXT(snapshot->id), DB_INT(SIBLINGS_MAX + 1)),
        into, err);
}

int lineage_forget(struct db *db, const char *id, struct error *err)
{
    static const char adopt[] =
        "UPDATE snapshots SET parent_id = COALESCE("
        "(SELECT parent_id FROM snapshots WHERE id = $1), '') WHERE parent_id = $1";
    if (db_run(db, adopt, DB_ARGS(DB_TEXT(id)), err) < 0)
        return -1;
    return db_run(db, "DELETE FROM snapshots WHERE id = $1", DB_ARGS(DB_TEXT(id)), err);
}
