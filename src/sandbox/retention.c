#include "sandbox/retention.h"

#include "capacity/admission.h"
#include "sandbox/sandboxes.h"
#include "storage/lineage.h"
#include "storage/snapshots.h"

#define STRANDED_MS (14 * DAY_MS)
#define BATCH " LIMIT 200"

static int list_due(struct core *core, const struct db_table *table, const char *clauses,
                    int64_t time, struct db_rows *into, struct error *err)
{
    auto_db db = store_read(core->store);
    return db_list(db, table, clauses, DB_ARGS(DB_INT(time)), into, err);
}

int retention_expire_snapshots(struct core *core, struct error *err)
{
    static const char due[] =
        "WHERE status = 'created' AND expires_at > 0 AND expires_at <= $1" BATCH;
    int64_t now = epoch_ms();
    auto_rows rows = {0};
    if (list_due(core, &snapshot_table, due, now, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return 0;

    /* Again, now that none can be used or deleted meanwhile. */
    db_rows_free(&rows);
    admission_drop_ballast_if_full(core);
    auto_strings freed = {0};
    auto_db db = store_begin(core->store, err);
    if (!db || db_list(db, &snapshot_table, due, DB_ARGS(DB_INT(now)), &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++)
        if (snapshot_drop(db, db_rows_at(&rows, i), &freed, err) < 0)
            return -1;
    if (db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    layers_discard(core, &freed);
    admission_restore_ballast(core);
    return 0;
}

int retention_remove_stranded(struct core *core, struct error *err)
{
    /* Each takes a commit of its own, so a batch is small. */
    static const char due[] = "WHERE is_perishable = 1 AND expires_at = 0"
                              " AND (snapshot_id = '' OR snapshot_gone = 1)"
                              " AND updated_at <= $1 LIMIT 20";
    auto_rows rows = {0};
    if (list_due(core, &sandbox_table, due, epoch_ms() - STRANDED_MS, &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++)
        if (sandbox_delete_if_unchanged(core, db_rows_at(&rows, i), err) < 0)
            return -1;
    return 0;
}

/* With a log-retention of 0, nothing is old enough. */
static int64_t logs_cutoff(const struct core *core)
{
    int64_t retention = core->host.settings.log_retention_ms;
    return retention ? epoch_ms() - retention : 0;
}

int retention_remove_logs(struct core *core, struct error *err)
{
    static const char due[] =
        "WHERE logs_expire = 1 AND logs_gone = 0 AND stopped_at > 0 AND stopped_at <= $1" BATCH;
    static const char mark[] =
        "UPDATE sessions SET logs_gone = 1, output_bytes = 0, object = '' WHERE id = $1";
    auto_rows rows = {0};
    if (list_due(core, &session_table, due, logs_cutoff(core), &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return 0;

    /* Files go first: after a crash here they are still due, and a full disk has room again. */
    for (size_t i = 0; i < rows.count; i++)
        dir_remove(HOME_SESSION(&core->host.home, ((struct session *)db_rows_at(&rows, i))->id));
    auto_db db = store_begin(core->store, err);
    if (!db)
        return -1;
    for (size_t i = 0; i < rows.count; i++) {
        const struct session *session = db_rows_at(&rows, i);
        if (db_run(db, mark, DB_ARGS(DB_TEXT(session->id)), err) < 0)
            return -1;
    }
    return db_commit(db, err);
}

int retention_forget_snapshots(struct core *core, struct error *err)
{
    static const char due[] = "WHERE status = 'deleted' AND updated_at <= $1" BATCH;
    auto_rows rows = {0};
    if (list_due(core, &snapshot_table, due, logs_cutoff(core), &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return 0;

    auto_db db = store_begin(core->store, err);
    if (!db)
        return -1;
    for (size_t i = 0; i < rows.count; i++)
        if (lineage_forget(db, ((struct snapshot *)db_rows_at(&rows, i))->id, err) < 0)
            return -1;
    return db_commit(db, err);
}

int retention_check_logs(const struct session *session, struct error *err)
{
    /* Not 410, which would make a client resume the sandbox. */
    if (session->logs_gone)
        return fail(err, 404, "logs_expired",
                    "the commands and logs of %s were removed after log-retention", session->id);
    return 0;
}
