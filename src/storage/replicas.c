#include "storage/replicas.h"

#include "base/log.h"
#include "storage/replica_cache.h"
#include "storage/replica_collect.h"
#include "storage/replica_ledger.h"
#include "storage/replica_logs.h"
#include "storage/replica_uploads.h"

int replicas_open(struct core *core, struct error *err)
{
    if (!in_cluster(core))
        return 0;
    const struct settings *settings = &core->host.settings;
    struct bucket_options options = {settings->object_store, settings->object_store_credentials,
                                     settings->extra_ca, core->cluster_id};
    struct bucket *bucket = bucket_open(&options, err);
    if (!bucket)
        return -1;
    core->replicas = NEW(struct replicas);
    core->replicas->bucket = bucket;
    logs_expire_fetched(core);
    /* A node that has joined before may have sandboxes to adopt, and cannot wait for the bucket. */
    auto_db db = store_read(core->store);
    int has_joined =
        db_run(db, "SELECT 1 FROM nodes WHERE id = $1", DB_ARGS(DB_TEXT(core->node_id)), err);
    db_release(&db);
    return has_joined < 0 || (!has_joined && !ledger_bucket(core, err)) ? -1 : 0;
}

int replicas_start(struct core *core, struct error *err)
{
    if (!in_cluster(core))
        return 0;
    return uploads_start(core, err) < 0 || cache_start(core, err) < 0 ? -1
                                                                      : collect_start(core, err);
}

int replicas_backlog(struct db *db, const char *node_id, struct backlog *ret, struct error *err)
{
#define BACKLOG                                                                                    \
    " FROM (SELECT size_bytes FROM layers WHERE node_id = $1 AND object = '' UNION ALL"            \
    " SELECT size_bytes FROM images WHERE node_id = $1 AND object = '' UNION ALL"                  \
    " SELECT 0 FROM attachments WHERE node_id = $1 AND stranded_of <> '') AS backlog"
    struct db_values node = DB_ARGS(DB_TEXT(node_id));
    if (db_number(db, "SELECT COUNT(*)" BACKLOG, node, &ret->files, err) < 0)
        return -1;
    return db_number(db, "SELECT COALESCE(SUM(size_bytes), 0)" BACKLOG, node, &ret->bytes, err);
#undef BACKLOG
}

int replicas_flush(struct core *core, struct error *err)
{
    if (!in_cluster(core))
        return 0;
    if (uploads_finish(core, err) < 0 || logs_upload_all(core, err) < 0)
        return -1;
    struct backlog left;
    auto_db db = store_read(core->store);
    if (replicas_backlog(db, core->node_id, &left, err) < 0)
        return -1;
    if (left.files > 0)
        log_line("some files stay on this node, as they are damaged or need one that is; see "
                 "`sandlot fsck`");
    return 0;
}

int replicas_forget_node(struct db *db, const char *node_id, struct error *err)
{
    static const char give_up[] = "UPDATE objects SET state = 'doomed', doomed_at = $2"
                                  " WHERE state = 'uploading' AND node_id = $1";
    struct db_values args = DB_ARGS(DB_TEXT(node_id), DB_INT(epoch_ms()));
    if (db_run(db, give_up, args, err) < 0)
        return -1;
    return db_run(db, "DELETE FROM copies WHERE node_id = $1", DB_ARGS(DB_TEXT(node_id)), err);
}

int replicas_fetch_logs(struct core *core, const struct session *session, struct error *err)
{
    return in_cluster(core) && *session->object && !session->logs_gone
               ? logs_fetch(core, session, err)
               : 0;
}
