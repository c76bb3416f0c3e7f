#include "node/drain.h"

#include "access/audit_ship.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/roster.h"
#include "node/membership.h"
#include "sandbox/remote.h"
#include "sandbox/stranded.h"
#include "storage/replicas.h"

#define RETRY_MS 500

static pthread_mutex_t draining = PTHREAD_MUTEX_INITIALIZER;

int drain_request(struct core *core, const char *id_or_name, bool drains, struct node *ret,
                  struct error *err)
{
    auto_db db = store_begin(core->store, err);
    if (!db || membership_find(db, id_or_name, ret, err) < 0)
        return -1;
    if (!node_is_present(ret))
        return fail(err, 409, "conflict", "the node %s is %s", ret->name, ret->status);
    if (drains != text_equal(ret->status, NODE_READY))
        return 0;
    TEXT_COPY(ret->status, drains ? NODE_DRAINING : NODE_READY);
    if (db_run(db, "UPDATE nodes SET status = $2 WHERE id = $1",
               DB_ARGS(DB_TEXT(ret->id), DB_TEXT(ret->status)), err) < 0 ||
        db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    roster_reread(core, ret->id, &(struct node){0}, err);
    remote_lease_hasten(core, ret->id);
    return 0;
}

/* Returns 1 if the node is now drained, and 0 if it is not to be, or a start slipped in. */
static int store_drained(struct core *core, struct error *err)
{
    static const char finish[] =
        "UPDATE nodes SET status = '" NODE_DRAINED "', sandboxes = 0 WHERE id = $1"
        " AND status <> '" NODE_READY "'"
        " AND NOT EXISTS (SELECT 1 FROM sessions WHERE node_id = $1 AND stopped_at = 0) RETURNING 1";
    auto_db db = store_begin(core->store, err);
    int drained = db ? db_run(db, finish, DB_ARGS(DB_TEXT(core->node_id)), err) : -1;
    return drained <= 0 ? drained : db_commit(db, err) < 0 ? -1 : 1;
}

static int find_unfinished(struct core *core, struct error *err)
{
    auto_db db = store_read(core->store);
    return db_run(db, "SELECT 1 FROM sessions WHERE node_id = $1 AND stopped_at = 0",
                  DB_ARGS(DB_TEXT(core->node_id)), err);
}

static int drain_once(struct core *core, struct error *err)
{
    HOLD(&draining);
    sessions_stop_all(core, STOP_KEEP);
    /* One that ended after the uploads began would leave its disk here. */
    int unfinished = find_unfinished(core, err);
    if (unfinished != 0)
        return MIN(unfinished, 0);
    if (stranded_take_back(core, err) < 0 || replicas_flush(core, err) < 0 ||
        audit_ship(core, NO_DEADLINE, err) < 0)
        return -1;
    int drained = store_drained(core, err);
    if (drained > 0)
        log_line("this node has drained");
    return drained;
}

int drain_chore(struct core *core, struct error *err)
{
    struct node self;
    int found = roster_find(core, core->node_id, &self, err);
    if (found > 0 && text_equal(self.status, NODE_DRAINING))
        found = roster_reread(core, core->node_id, &self, err);
    if (found <= 0 || !text_equal(self.status, NODE_DRAINING))
        return MIN(found, 0);
    return MIN(drain_once(core, err), 0);
}

int drain_to_leave(struct core *core, struct error *err)
{
    int64_t patience_ms = 2 * core->host.settings.node_lease_ms;
    struct backlog least = {.files = INT64_MAX}, now;
    for (int64_t until = deadline_in(patience_ms);; sleep_ms(RETRY_MS)) {
        struct node self;
        int drained =
            drain_request(core, core->node_id, true, &self, err) < 0 ? -1 : drain_once(core, err);
        if (drained > 0)
            return 0;
        auto_db db = store_read(core->store);
        if (replicas_backlog(db, core->node_id, &now, &(struct error){0}) == 0 &&
            now.files < least.files) {
            least = now;
            until = deadline_in(patience_ms);
        }
        if (monotonic_ms() >= until)
            return drained < 0 ? -1 : fail_internal(err, "a session has not ended");
    }
}
