#include "cli/migration.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cluster/identity.h"
#include "core/secrets.h"
#include "store/transfer.h"

#define IN_USE(home) PATH("%s/sandlot.db", (home)->state)
#define MIGRATED(home) PATH("%s/sandlot.db.migrated", (home)->state)

bool migration_is_due(const struct home *home)
{
    return file_exists(IN_USE(home)) || file_exists(HOME_MIGRATING(home));
}

static int rename_durably(const char *from, const char *to, struct error *err)
{
    if (rename(from, to) < 0 || file_sync_parent(to) < 0)
        return fail_internal(err, "rename %s: %m", from);
    return 0;
}

static int save_id(const char *path, const char *id, struct error *err)
{
    if (file_replace(path, bytes_of_text(PATH("%s\n", id)), 0600) < 0)
        return fail_internal(err, "write %s: %m", path);
    return 0;
}

static int load_key(const struct home *home, const struct settings *settings, uint8_t ret[KEY_SIZE],
                    struct error *err)
{
    auto_free struct core *core = NEW(struct core);
    core->host.home = *home;
    TEXT_COPY(core->host.settings.secret_key, settings->secret_key);
    if (secrets_load_key(core, false, err) < 0)
        return -1;
    memcpy(ret, core->key, KEY_SIZE);
    return 0;
}

/* Returns 1 if the cluster is the one that this home founded, and 0 if there is none. */
static int find_own_cluster(const struct home *home, struct store *shared, struct error *err)
{
    auto_buf id = {0};
    if (file_read(HOME_CLUSTER_ID(home), KIB, &id) < 0 && errno != ENOENT)
        return fail_internal(err, "read %s: %m", HOME_CLUSTER_ID(home));
    /* As the writer, so that an earlier run's commit has either happened or never will. */
    auto_db db = store_begin(shared, err);
    int found = db ? cluster_exists(db, err) : -1;
    if (found <= 0)
        return found;
    found = db_run(db, "SELECT 1 FROM cluster WHERE id = $1",
                   DB_ARGS(DB_TEXT(id.len ? text_trim(id.data) : "")), err);
    if (found == 0 || (found > 0 && file_exists(IN_USE(home))))
        return fail(err, 409, "conflict", "the database has a cluster already; use an empty one");
    return found;
}

static int claim_for_node(struct db *own, const char *node_id, struct error *err)
{
    static const char *const claims[] = {
        "UPDATE sessions SET node_id = $1",
        "UPDATE attachments SET node_id = $1",
        "UPDATE layers SET node_id = $1",
        "UPDATE images SET node_id = $1",
        "UPDATE tokens SET node_id = $1 WHERE file <> ''",
    };
    int running = db_run(own, "SELECT 1 FROM sessions WHERE stopped_at = 0", DB_NO_ARGS, err);
    if (running > 0)
        return fail(err, 409, "conflict", "sandboxes still run; `sandlot shutdown` stops them");
    if (running < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(claims); i++)
        if (db_run(own, claims[i], DB_ARGS(DB_TEXT(node_id)), err) < 0)
            return -1;
    return 0;
}

/* Returns the cluster's transaction, with all rows in it. The home's own is rolled back. */
static struct db *begin_with_rows(const char *path, const char *node_id, struct store *shared,
                                  int64_t *ret_rows, struct error *err)
{
    CLEANUP(store_close) struct store *store = store_open(path, err);
    auto_db own = store ? store_begin(store, err) : NULL;
    auto_db db = own && claim_for_node(own, node_id, err) == 0 ? store_begin(shared, err) : NULL;
    return db && store_transfer(own, db, ret_rows, err) == 0 ? TAKE(db) : NULL;
}

static int found_cluster(const struct home *home, const uint8_t key[KEY_SIZE], struct store *shared,
                         struct error *err)
{
    const char *path = file_exists(IN_USE(home)) ? IN_USE(home) : HOME_MIGRATING(home);
    int64_t rows;
    char cluster_id[ID_SIZE], node_id[ID_SIZE];
    id_generate(NODE_ID_PREFIX, node_id);
    auto_db db = begin_with_rows(path, node_id, shared, &rows, err);
    if (!db || cluster_found(db, key, cluster_id, err) < 0)
        return -1;
    /* The last to close a store empties this log into it. */
    if (file_exists(PATH("%s-wal", path)))
        return fail(err, 409, "conflict", "another program has %s open", path);
    if (rename_durably(path, HOME_MIGRATING(home), err) < 0)
        return -1;
    if (save_id(HOME_NODE_ID(home), node_id, err) < 0 ||
        save_id(HOME_CLUSTER_ID(home), cluster_id, err) < 0 || db_commit(db, err) < 0)
        return fail_context(err, "no daemon starts until this command has been repeated");
    log_line("copied %" PRId64 " rows to the database", rows);
    return 0;
}

int migration_copy(const struct home *home, const struct settings *settings, struct store *shared,
                   struct error *err)
{
    uint8_t key[KEY_SIZE];
    int found = load_key(home, settings, key, err) < 0 ? -1 : find_own_cluster(home, shared, err);
    if (found != 0)
        return MIN(found, 0);
    if (!migration_is_due(home))
        return fail(err, 409, "conflict", "this home is a node of a cluster in another database");
    return found_cluster(home, key, shared, err);
}

int migration_finish(const struct home *home, struct error *err)
{
    if (!file_exists(HOME_MIGRATING(home)))
        return 0;
    log_line("the old store is kept as %s", MIGRATED(home));
    return rename_durably(HOME_MIGRATING(home), MIGRATED(home), err);
}
