#include "core/recovery.h"

#include "base/text.h"
#include "core/firewall_sync.h"
#include "core/layers.h"
#include "core/mounts.h"
#include "core/sandboxes.h"
#include "core/sessions.h"

static int is_named(struct core *core, const char *sql, const char *id, struct error *err)
{
    auto_db db = store_read(core->store);
    return db_run(db, sql, DB_ARGS(DB_TEXT(id)), err);
}

/* Pooled machines, and starts that were never acknowledged. */
static int sweep_sessions(struct core *core, struct error *err)
{
    auto_strings ids = {0};
    if (dir_list(HOME_SESSIONS(&core->host.home), &ids) < 0)
        return fail_internal(err, "list the sessions: %m");
    for (size_t i = 0; i < ids.count; i++) {
        int named = is_named(core, "SELECT 1 FROM sessions WHERE id = $1", ids.items[i], err);
        if (named < 0)
            return -1;
        if (named || !id_is_valid(SESSION_ID_PREFIX, ids.items[i]))
            continue;
        struct keeper_handle keeper;
        keeper_adopt(core, ids.items[i], &keeper);
        keeper_discard(core, &keeper);
    }
    return 0;
}

int recovery_run(struct core *core, struct error *err)
{
    if (sweep_sessions(core, err) < 0 || mounts_recover(core, err) < 0 ||
        layers_sweep(core, err) < 0)
        return -1;
    auto_rows unfinished = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &session_table, "WHERE stopped_at = 0", DB_NO_ARGS, &unfinished, err) < 0)
        return -1;
    db_release(&db);
    for (size_t i = 0; i < unfinished.count; i++)
        if (session_adopt(core, db_rows_at(&unfinished, i), err) < 0)
            return -1;
    if (sandboxes_remove_incomplete(core, err) < 0)
        return -1;
    /* The settings may be new, or a change stored and never sent. A failure is in the log. */
    firewall_sync_all(core, &(struct error){0});
    return 0;
}
