#include "capacity/quotas.h"

#include <inttypes.h>

#include "base/text.h"
#include "capacity/usage.h"
#include "core/keepers.h"

/* A session may write this much past the quota: a resume alone writes a little. */
#define SESSION_ALLOWANCE (32 * MIB)
#define MINUTE_MS 60000

struct tally {
    struct tally *next;
    char project_id[ID_SIZE];
    int64_t sandboxes, vcpus;
    /* A request adds one to the debt, which drains at the allowed rate. */
    double debt;
    int64_t drained_at;
};

static struct tally *tally_of(struct core *core, const char *project_id)
{
    struct tally *tally = core->tallies;
    while (tally && !text_equal(tally->project_id, project_id))
        tally = tally->next;
    if (!tally) {
        tally = NEW(struct tally);
        tally->next = core->tallies;
        TEXT_COPY(tally->project_id, project_id);
        core->tallies = tally;
    }
    return tally;
}

static int check_tally(const struct tally *tally, const struct project *project, int64_t vcpus,
                       struct error *err)
{
    if (project->max_vcpus && vcpus > project->max_vcpus)
        return fail_input(err, "the project may run at most %" PRId64 " vCPUs", project->max_vcpus);
    if (project->max_sandboxes && tally->sandboxes >= project->max_sandboxes)
        return fail(err, 429, "quota_exceeded", "the project may run %" PRId64 " sandboxes at once",
                    project->max_sandboxes);
    if (project->max_vcpus && tally->vcpus + vcpus > project->max_vcpus)
        return fail(err, 429, "quota_exceeded",
                    "the project may run %" PRId64 " vCPUs at once, and runs %" PRId64,
                    project->max_vcpus, tally->vcpus);
    return 0;
}

int quota_check_start(struct core *core, const struct project *project, int64_t vcpus,
                      struct error *err)
{
    return check_tally(tally_of(core, project->id), project, vcpus, err);
}

int quota_check_stored_start(struct db *db, const struct project *project, int64_t vcpus,
                             struct error *err)
{
#define RUNNING " FROM sessions WHERE project_id = $1 AND stopped_at = 0"
    struct tally tally = {0};
    struct db_values id = DB_ARGS(DB_TEXT(project->id));
    if ((project->max_sandboxes &&
         db_number(db, "SELECT COUNT(*)" RUNNING, id, &tally.sandboxes, err) < 0) ||
        (project->max_vcpus &&
         db_number(db, "SELECT SUM(vcpus)" RUNNING, id, &tally.vcpus, err) < 0))
        return -1;
#undef RUNNING
    return check_tally(&tally, project, vcpus, err);
}

void quota_count_running(struct core *core, const char *project_id, int64_t vcpus, int sign)
{
    struct tally *tally = tally_of(core, project_id);
    tally->sandboxes += sign;
    tally->vcpus += sign * vcpus;
}

int quota_take_request(struct core *core, const struct project *project, int64_t *ret_wait_s,
                       struct error *err)
{
    if (project->max_requests == 0)
        return 0;
    double limit = (double)project->max_requests, per_ms = limit / MINUTE_MS;
    HOLD(&core->lock);
    struct tally *tally = tally_of(core, project->id);
    int64_t now = monotonic_ms();
    tally->debt = MAX(0, MIN(tally->debt, limit) - (double)(now - tally->drained_at) * per_ms);
    tally->drained_at = now;
    if (tally->debt + 1 <= limit) {
        tally->debt++;
        return 0;
    }
    *ret_wait_s = (int64_t)((tally->debt + 1 - limit) / per_ms / 1000) + 1;
    return fail(err, 429, "rate_limited", "the project may make %" PRId64 " requests a minute",
                project->max_requests);
}

/* Lists the project's running sessions, and returns all that it stores. */
static int64_t measure(struct core *core, const struct project *project, struct db_rows *running,
                       struct error *err)
{
    auto_db db = store_read(core->store);
    int64_t bytes = usage_stored_bytes(db, project->id, err);
    if (bytes < 0 || usage_list_running(db, project->id, running, err) < 0)
        return -1;
    db_release(&db);
    return bytes + usage_measure_running(core, running);
}

int64_t quota_stored_bytes(struct core *core, const struct project *project, struct error *err)
{
    auto_rows running = {0};
    return measure(core, project, &running, err);
}

int quota_check_storage(struct core *core, const struct project *project, struct error *err)
{
    int64_t bytes = project->max_storage ? quota_stored_bytes(core, project, err) : 0;
    if (bytes <= project->max_storage)
        return bytes < 0 ? -1 : 0;
    return fail(err, 400, "storage_quota_exceeded",
                "the project stores %" PRId64 " MiB, and may store %" PRId64
                " MiB; delete sandboxes, snapshots, drives or images",
                bytes / MIB, project->max_storage / MIB);
}

static void stop_if_growing(struct core *core, const struct session *session)
{
    struct error ignored;
    if (text_equal(session->node_id, core->node_id) &&
        usage_top_layer_bytes(core, session->id) > SESSION_ALLOWANCE &&
        usage_top_layer_is_busy(core, session))
        json_decref(keeper_call(
            core, session->id,
            JSON("{ss ss}", "op", "stop", "fault", "the project is past its storage quota"),
            &ignored));
}

int quota_enforce_storage(struct core *core, struct error *err)
{
    auto_rows projects = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &project_table,
                "WHERE max_storage > 0 AND id IN "
                "(SELECT project_id FROM sessions WHERE stopped_at = 0 AND node_id = $1)",
                DB_ARGS(DB_TEXT(core->node_id)), &projects, err) < 0)
        return -1;
    db_release(&db);
    for (size_t i = 0; i < projects.count; i++) {
        const struct project *project = db_rows_at(&projects, i);
        auto_rows running = {0};
        int64_t bytes = measure(core, project, &running, err);
        if (bytes < 0)
            return -1;
        for (size_t j = 0; bytes > project->max_storage && j < running.count; j++)
            stop_if_growing(core, db_rows_at(&running, j));
    }
    return 0;
}
