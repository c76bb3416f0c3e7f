#include "storage/replica_mend.h"

#include "base/log.h"
#include "storage/replica_ledger.h"

static const char *table_of(const struct replica *replica)
{
    return replica->is_image ? image_table.name : layer_table.name;
}

static int upload_again(struct core *core, const struct replica *replica, struct error *err)
{
    const char *path = REPLICA_PATH(core, replica);
    const char *rename =
        PATH("UPDATE %s SET object = $2 WHERE object = $1 AND object <> '' RETURNING 1",
             table_of(replica));
    auto_upload upload = {0};
    if (upload_file(core, path, &upload, err) < 0)
        return -1;
    auto_db db = store_begin(core->store, err);
    int named =
        db ? db_run(db, rename, DB_ARGS(DB_TEXT(replica->object), DB_TEXT(upload.row.id)), err)
           : -1;
    if (named <= 0)
        return named;
    if (object_doom(db, replica->object, err) < 0 || upload_commit(db, &upload, err) < 0)
        return -1;
    log_line("the object of %s was damaged, and has been uploaded again", path);
    return 0;
}

int replica_mend(struct core *core, const struct replica *replica, struct error *err)
{
    bool has_whole_copy = replica_is_whole(core, replica);
    bool has_damaged_copy = !has_whole_copy && file_exists(REPLICA_PATH(core, replica));
    if ((has_damaged_copy ? transfer_finish(transfer_join(core, replica), err)
                          : replica_check_object(core, replica, err)) >= 0)
        return 0;
    if (err->status != 409)
        return -1;
    /* It may have been merged or deleted meanwhile. */
    auto_db db = store_read(core->store);
    int is_named =
        db_run(db, PATH("SELECT 1 FROM %s WHERE object = $1 AND object <> ''", table_of(replica)),
               DB_ARGS(DB_TEXT(replica->object)), err);
    db_release(&db);
    if (is_named <= 0)
        return is_named;
    return has_whole_copy ? upload_again(core, replica, err) : -1;
}
