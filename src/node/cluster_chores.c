#include "node/cluster_chores.h"

#include "access/audit_ship.h"
#include "access/audit_table.h"
#include "access/grants.h"
#include "access/questions.h"
#include "cluster/lease.h"
#include "cluster/vigil.h"
#include "node/chores.h"
#include "node/drain.h"
#include "node/membership.h"
#include "node/renewal.h"
#include "sandbox/catch_up.h"
#include "sandbox/recovery.h"
#include "sandbox/stranded.h"
#include "storage/replicas.h"

/* A long log is shipped in parts, since other chores wait meanwhile. */
#define SHIP_MS 400
#define TIDY_MS 5000
#define SWEEP_PERIOD_MS 600000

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

static int ship_and_tidy(struct core *core, struct error *err)
{
    static int64_t tidy_at;
    if (audit_ship(core, deadline_in(SHIP_MS), err) < 0)
        return -1;
    if (monotonic_ms() < tidy_at)
        return 0;
    if (audit_table_chore(core, err) < 0 || grants_chore(core, err) < 0 ||
        questions_chore(core, err) < 0)
        return -1;
    tidy_at = deadline_in(TIDY_MS);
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

int cluster_chores_start(struct core *core, struct error *err)
{
    /* Each list has a thread, so that slow work holds up nothing that is urgent. */
    static chore *const urgent[] = {expel_silent, NULL};
    static chore *const rules[] = {catch_up_chore, ship_and_tidy, NULL};
    static chore *const slow[] = {hand_in_disks, drain_chore, sweep_now_and_then, NULL};
    if (chores_run(core, urgent, err) < 0 || chores_run(core, rules, err) < 0 ||
        chores_run(core, slow, err) < 0)
        return -1;
    return replicas_start(core, err);
}
