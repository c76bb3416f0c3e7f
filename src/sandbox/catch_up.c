#include "sandbox/catch_up.h"

#include "cluster/roster.h"
#include "sandbox/firewall_sync.h"

int catch_up_mark(struct db *db, const char *node_id, struct error *err)
{
    return db_run(db, "UPDATE nodes SET missed_rules = 1 WHERE $1 IN (id, '') AND missed_rules = 0",
                  DB_ARGS(DB_TEXT(node_id)), err);
}

/* A commit of this node's may have taken effect unseen, or what was to follow it has failed. */
static int mark_all_after_outage(struct core *core, struct error *err)
{
    static int64_t seen_outages;
    int64_t outages = store_outages(core->store);
    if (outages == seen_outages)
        return 0;
    auto_db db = store_begin(core->store, err);
    if (!db || catch_up_mark(db, "", err) < 0 || db_commit(db, err) < 0)
        return -1;
    seen_outages = outages;
    return 0;
}

static int take_mark(struct core *core, struct error *err)
{
    static const char take[] =
        "UPDATE nodes SET missed_rules = 0 WHERE id = $1 AND missed_rules = 1 RETURNING 1";
    struct node self;
    int found = roster_find(core, core->node_id, &self, err);
    if (found <= 0 || !self.missed_rules)
        return MIN(found, 0);
    auto_db db = store_aside(core->store);
    return db_run(db, take, DB_ARGS(DB_TEXT(core->node_id)), err);
}

int catch_up_chore(struct core *core, struct error *err)
{
    int marked = mark_all_after_outage(core, err) < 0 ? -1 : take_mark(core, err);
    return marked > 0 ? firewall_sync_here(core, err) : marked;
}
