#include "sandbox/recovery.h"

#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/firewall_sync.h"
#include "sandbox/mounts.h"
#include "sandbox/sandboxes.h"
#include "sandbox/sessions.h"
#include "sandbox/settle.h"
#include "storage/layers.h"

/* Longer than a folder or a top is without both its lock and its row. */
#define IDLE_MS 60000

static int is_named(struct core *core, const char *sql, const char *id, struct error *err)
{
    auto_db db = store_read(core->store);
    return db_run(db, sql, DB_ARGS(DB_TEXT(id)), err);
}

/* A session that other nodes have ended was never settled here, and still has its cgroups. */
static int clear_if_ended(struct core *core, const char *id, struct error *err)
{
    const char *dir = HOME_SESSION(&core->host.home, id);
    const char *socket = PATH("%s/" KEEPER_SOCKET, dir), *result = PATH("%s/" KEEPER_RESULT, dir);
    if (!file_exists(socket) && !file_exists(result))
        return 0;
    int ended = is_named(core, "SELECT 1 FROM sessions WHERE id = $1 AND stopped_at > 0", id, err);
    if (ended <= 0)
        return ended;
    keeper_end_leftover(core, id);
    unlink(socket);
    unlink(result);
    return 0;
}

/* Pooled machines, and starts that were never acknowledged. */
static int sweep_sessions(struct core *core, struct error *err)
{
    auto_strings ids = {0};
    if (dir_list(HOME_SESSIONS(&core->host.home), &ids) < 0)
        return fail_internal(err, "list the sessions: %m");
    for (size_t i = 0; i < ids.count; i++) {
        int named = is_named(core, "SELECT 1 FROM sessions WHERE id = $1", ids.items[i], err);
        if (named < 0 || (named && clear_if_ended(core, ids.items[i], err) < 0))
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
    if (db_list(db, &session_table, "WHERE stopped_at = 0 AND node_id = $1",
                DB_ARGS(DB_TEXT(core->node_id)), &unfinished, err) < 0)
        return -1;
    db_release(&db);
    for (size_t i = 0; i < unfinished.count; i++)
        if (session_adopt(core, db_rows_at(&unfinished, i), err) < 0)
            return -1;
    if (sandboxes_remove_incomplete(core, err) < 0)
        return -1;
    /* The settings may be new, or a change stored and never sent. A failure is in the log. */
    firewall_sync_here(core, &(struct error){0});
    return 0;
}

int recovery_sweep_ended(struct core *core, const char *id, int64_t idle_ms, struct error *err)
{
    const char *path = HOME_SESSION(&core->host.home, id);
    struct stat status;
    if (!id_is_valid(SESSION_ID_PREFIX, id) || stat(path, &status) < 0 ||
        epoch_ms() - status.st_mtime * 1000 < idle_ms || !keeper_is_gone(core, id))
        return 0;
    int named = is_named(core, "SELECT 1 FROM sessions WHERE id = $1 AND logs_gone = 0", id, err);
    if (named == 0)
        dir_remove(path);
    return MIN(named, 0);
}

int recovery_sweep(struct core *core, struct error *err)
{
    auto_strings ids = {0};
    auto_strings strays = {0};
    if (dir_list(HOME_SESSIONS(&core->host.home), &ids) < 0)
        return fail_internal(err, "list the sessions: %m");
    for (size_t i = 0; i < ids.count; i++)
        if (recovery_sweep_ended(core, ids.items[i], IDLE_MS, err) < 0)
            return -1;
    if (layers_list_strays(core, IDLE_MS, &strays, err) < 0)
        return -1;
    for (size_t i = 0; i < strays.count; i++)
        unlink(strays.items[i]);
    return 0;
}

int recovery_settle_doubt(struct core *core, const char *id, struct error *err)
{
    int found = is_named(core, "SELECT 1 FROM sessions WHERE id = $1", id, err);
    return found > 0 ? settle_session(core, id, err) : found;
}
