#include "node/joining.h"

#include "base/log.h"
#include "base/text.h"
#include "cluster/identity.h"
#include "cluster/lease.h"
#include "cluster/roster.h"
#include "cluster/vigil.h"
#include "core/secrets.h"
#include "node/chores.h"
#include "node/drain.h"
#include "node/membership.h"
#include "node/renewal.h"
#include "node/shared.h"
#include "peer/peers.h"
#include "sandbox/catch_up.h"
#include "sandbox/recovery.h"
#include "sandbox/remote.h"
#include "sandbox/stranded.h"
#include "storage/replicas.h"
#include "upkeep/upkeep.h"

#define SWEEP_PERIOD_MS 600000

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

int cluster_open(struct core *core, struct error *err)
{
    if (check_home(&core->host.home, err) < 0 ||
        !(core->store = store_open(core->host.settings.database, err)) || enter(core, err) < 0 ||
        !(core->peers = peers_open(core->key, core->node_id, err)))
        return -1;
    roster_open(core);
    remote_offer_all();
    upkeep_offer();
    shared_open(core);
    return replicas_open(core, err) < 0 ? -1 : renewal_open(core, err);
}

static int expel_silent(struct core *core, struct error *err)
{
    auto_buf silent = {0};
    vigil_list_silent(&silent);
    for (size_t at = 0; at < silent.len; at += sizeof(struct node)) {
        if (membership_expel(core, (const struct node *)(silent.data + at), err) < 0)
            return -1;
        lease_hasten();
    }
    return 0;
}

static int hand_in_disks(struct core *core, struct error *err)
{
    static int64_t seen_comebacks = -1;
    int64_t comebacks = renewal_comebacks();
    if (comebacks != seen_comebacks && stranded_take_back(core, err) < 0)
        return -1;
    seen_comebacks = comebacks;
    return 0;
}

static int sweep_now_and_then(struct core *core, struct error *err)
{
    static int64_t due;
    if (monotonic_ms() < due)
        return 0;
    due = deadline_in(SWEEP_PERIOD_MS);
    return recovery_sweep(core, err);
}

int cluster_start(struct core *core, struct error *err)
{
    /* Each list has a thread, so that slow work holds up nothing that is urgent. */
    static chore *const urgent[] = {expel_silent, NULL};
    static chore *const rules[] = {catch_up_chore, shared_chore, NULL};
    static chore *const slow[] = {hand_in_disks, drain_chore, sweep_now_and_then, NULL};
    if (chores_run(core, urgent, err) < 0 || chores_run(core, rules, err) < 0 ||
        chores_run(core, slow, err) < 0)
        return -1;
    return replicas_start(core, err);
}
