#include "node/shared.h"

#include "access/audit_ship.h"
#include "access/audit_table.h"
#include "access/grants.h"
#include "access/questions.h"
#include "capacity/readings.h"
#include "capacity/usage.h"
#include "metrics/counters.h"
#include "sandbox/traffic.h"

/* A long log is shipped in parts, since other chores wait meanwhile. */
#define SHIP_MS 400
#define TIDY_MS 5000

void shared_open(struct core *core)
{
    if (!in_cluster(core))
        return;
    counters_open_cluster();
    audit_table_offer();
    readings_offer();
    traffic_offer();
    usage_offer();
}

int shared_chore(struct core *core, struct error *err)
{
    static int64_t tidy_at;
    if (!in_cluster(core))
        return 0;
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

int shared_flush(struct core *core, struct error *err)
{
    return in_cluster(core) ? audit_ship(core, NO_DEADLINE, err) : 0;
}
