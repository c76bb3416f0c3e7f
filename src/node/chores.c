#include "node/chores.h"

#include "access/webhooks.h"
#include "base/log.h"
#include "capacity/quotas.h"
#include "cluster/arrears.h"
#include "cluster/lease.h"
#include "cluster/roster.h"
#include "core/disk_level.h"
#include "core/machine_cgroups.h"
#include "node/heap.h"
#include "sandbox/retention.h"
#include "sandbox/sandboxes.h"
#include "storage/images.h"
#include "supply/pool.h"

#define PERIOD_MS 500

struct rota {
    struct core *core;
    chore *const *chores;
    bool is_for_all; /* in a cluster, one node does them for all */
};

static bool is_due(const struct rota *rota)
{
    const struct core *core = rota->core;
    return !in_cluster(core) || (lease_check(core, &(struct error){0}) == 0 &&
                                 (!rota->is_for_all || roster_is_first(core)));
}

static void *do_chores(void *argument)
{
    const struct rota *rota = argument;
    for (uint64_t failing = 0;; sleep_ms(PERIOD_MS)) {
        for (size_t i = 0; rota->chores[i] && is_due(rota); i++) {
            struct error err;
            uint64_t bit = UINT64_C(1) << i;
            bool failed = rota->chores[i](rota->core, &err) < 0;
            if (failed && !(failing & bit))
                log_line("a background task fails: %s", err.message);
            failing = failed ? failing | bit : failing & ~bit;
        }
    }
    return NULL;
}

static int start(struct rota wanted, struct error *err)
{
    struct rota *rota = NEW(struct rota);
    *rota = wanted;
    if (thread_start(do_chores, rota, NULL) == 0)
        return 0;
    free(rota);
    return fail_internal(err, "start a thread: %m");
}

int chores_run(struct core *core, chore *const *chores, struct error *err)
{
    return start((struct rota){core, chores, false}, err);
}

int chores_start(struct core *core, struct error *err)
{
    static chore *const for_all[] = {
        retention_expire_snapshots, retention_remove_stranded,  retention_remove_logs,
        retention_forget_snapshots, sandboxes_remove_abandoned, NULL,
    };
    static chore *const own[] = {arrears_pay,         webhooks_raise,
                                 webhooks_deliver,    quota_enforce_storage,
                                 pool_follow_default, images_chore,
                                 disk_level_chore,    machine_cgroups_chore,
                                 heap_chore,          NULL};
    return start((struct rota){core, for_all, true}, err) < 0 ? -1 : chores_run(core, own, err);
}
