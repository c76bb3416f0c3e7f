#include "node/joining.h"

#include "access/audit_table.h"
#include "base/log.h"
#include "base/text.h"
#include "capacity/readings.h"
#include "capacity/usage.h"
#include "cluster/identity.h"
#include "cluster/roster.h"
#include "core/secrets.h"
#include "metrics/counters.h"
#include "node/renewal.h"
#include "peer/peers.h"
#include "sandbox/remote.h"
#include "sandbox/traffic.h"
#include "storage/replicas.h"
#include "upkeep/upkeep.h"

/* Its sandboxes would seem to be gone, and the sweeps would remove their disks. */
static int check_home(const struct home *home, struct error *err)
{
    if (!file_exists(PATH("%s/sandlot.db", home->state)))
        return 0;
    return fail_input(
        err,
        "%s has a store of its own; `sandlot migrate` makes a new cluster of it, and to "
        "join one that exists, move it aside",
        home->state);
}

/* The same would befall a node that is given the wrong database, or an empty one. */
static int check_same_cluster(const struct home *home, const char *cluster_id, struct error *err)
{
    auto_buf known = {0};
    if (file_read(HOME_CLUSTER_ID(home), KIB, &known) < 0 && errno != ENOENT)
        return fail_internal(err, "read %s: %m", HOME_CLUSTER_ID(home));
    if (known.len == 0 || text_equal(text_trim(known.data), cluster_id))
        return 0;
    return fail_input(err, "this home belongs to another cluster than the database holds; correct "
                           "`database`, restore the database, or start with a new home");
}

static int enter(struct core *core, struct error *err)
{
    const struct home *home = &core->host.home;
    auto_db db = store_begin(core->store, err);
    int exists = db ? cluster_exists(db, err) : -1;
    if (exists < 0 || secrets_load_key(core, !exists, err) < 0 ||
        cluster_found(db, core->key, core->cluster_id, err) < 0 ||
        check_same_cluster(home, core->cluster_id, err) < 0 || db_commit(db, err) < 0)
        return -1;
    if (!exists)
        log_line("the database was empty, so this node has founded %s", core->cluster_id);
    struct bytes line = bytes_of_text(PATH("%s\n", core->cluster_id));
    if (!file_exists(HOME_CLUSTER_ID(home)) && file_replace(HOME_CLUSTER_ID(home), line, 0600) < 0)
        return fail_internal(err, "write %s: %m", HOME_CLUSTER_ID(home));
    return node_identity_load(home, core->node_id, err);
}

static void offer_operations(void)
{
    audit_table_offer();
    readings_offer();
    remote_offer_all();
    traffic_offer();
    upkeep_offer();
    usage_offer();
}

int node_join(struct core *core, struct error *err)
{
    if (check_home(&core->host.home, err) < 0 ||
        !(core->store = store_open(core->host.settings.database, err)) || enter(core, err) < 0 ||
        !(core->peers = peers_open(core->key, core->node_id, err)))
        return -1;
    roster_open(core);
    counters_open_cluster();
    offer_operations();
    return replicas_open(core, err) < 0 ? -1 : renewal_open(core, err);
}
