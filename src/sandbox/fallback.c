#include "sandbox/fallback.h"

#include "base/log.h"
#include "base/text.h"
#include "cluster/roster.h"
#include "peer/peers.h"
#include "storage/snapshots.h"

/* Returns 1 with the topmost layer that can be had, if that is not `top_id` itself. */
static int find_reachable(struct db *db, const char *top_id, const char *what, struct layer *ret,
                          struct error *err)
{
    struct node node = {0};
    TEXT_COPY(ret->parent_id, top_id);
    for (bool is_top = true; *ret->parent_id; is_top = false) {
        int found = db_get_by_key(db, &layer_table, ret->parent_id, ret, err);
        if (found <= 0)
            return found;
        if (*ret->object)
            return !is_top;
        found = db_get_by_key(db, &node_table, ret->node_id, &node, err);
        if (found < 0 || (found && node_is_present(&node)))
            return found < 0 ? -1 : !is_top;
    }
    if (!*top_id)
        return 0;
    return fail(err, 503, NODE_UNREACHABLE,
                "%s was never uploaded, and only the node %s has it, which is lost", what,
                *node.name ? node.name : ret->node_id);
}

static int revive(struct db *db, const struct layer *layer, struct snapshot *snapshot,
                  struct error *err)
{
    TEXT_COPY(snapshot->layer_id, layer->id);
    TEXT_COPY(snapshot->method, "automatic");
    *snapshot->parent_id = '\0';
    return snapshot_measure(db, snapshot, err) < 0 ? -1 : snapshot_insert(db, snapshot, err);
}

/* Returns 1 with the layer to go back to. */
static int find_for(struct db *db, const struct sandbox *sandbox, struct snapshot *ret_current,
                    struct layer *ret, struct error *err)
{
    int found = db_get(db, &snapshot_table, "WHERE id = $1 AND safe_at = 0 AND status = 'created'",
                       DB_ARGS(DB_TEXT(sandbox->snapshot_id)), ret_current, err);
    if (found <= 0)
        return found;
    return find_reachable(db, ret_current->layer_id, PATH("the disk of \"%s\"", sandbox->name), ret,
                          err);
}

int fallback_snapshot(struct core *core, struct sandbox *sandbox, struct error *err)
{
    if (!in_cluster(core))
        return 0;
    auto_snapshot snapshot = {0};
    struct layer layer;
    auto_db db = store_read(core->store);
    int found = find_for(db, sandbox, &snapshot, &layer, err);
    db_release(&db);
    if (found > 0)
        found = (db = store_begin(core->store, err)) ? find_for(db, sandbox, &snapshot, &layer, err)
                                                     : -1;
    if (found <= 0)
        return found;
    found =
        db_get(db, &snapshot_table,
               "WHERE layer_id = $1 AND status = 'created' AND (expires_at = 0 OR expires_at > $2)",
               DB_ARGS(DB_TEXT(layer.id), DB_INT(epoch_ms())), &snapshot, err);
    if (found < 0 || (!found && revive(db, &layer, &snapshot, err) < 0) || db_commit(db, err) < 0)
        return -1;
    log_line("%s goes back to %s, since %s was lost with its node", sandbox->name, snapshot.id,
             sandbox->snapshot_id);
    TEXT_COPY(sandbox->snapshot_id, snapshot.id);
    return 0;
}

int fallback_drive(struct db *db, struct drive *drive, struct error *err)
{
    struct layer layer;
    int found =
        find_reachable(db, drive->layer_id, PATH("the drive \"%s\"", drive->name), &layer, err);
    if (found <= 0)
        return found;
    log_line("the drive %s goes back to %s, since %s was lost with its node", drive->name, layer.id,
             drive->layer_id);
    TEXT_COPY(drive->layer_id, layer.id);
    return 1;
}
