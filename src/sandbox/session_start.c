#include "sandbox/session_start.h"

#include "access/projects.h"
#include "base/log.h"
#include "base/text.h"
#include "capacity/quotas.h"
#include "capacity/stats.h"
#include "cluster/arrears.h"
#include "cluster/lease.h"
#include "cluster/roster.h"
#include "engine/container.h"
#include "firewall/firewall.h"
#include "sandbox/firewall_sync.h"
#include "sandbox/mounts.h"
#include "sandbox/origin.h"
#include "sandbox/ports.h"
#include "sandbox/recovery.h"
#include "sandbox/regions.h"
#include "sandbox/sessions.h"
#include "sandbox/settle.h"
#include "sandbox/stranded.h"
#include "sandbox/tags.h"
#include "storage/mountable.h"
#include "supply/launch.h"
#include "supply/pool.h"

#define CLAIM_MS 240000
/* On a busy host a start is slow even to fail. One that took longer has hung. */
#define RETRY_WITHIN_MS 60000

struct start {
    struct core *core;
    const struct project *project;
    struct sandbox *sandbox;
    struct start_cause cause;
    bool is_new;
    enum isolation isolation;
    bool is_from_pool;
    char last_session_id[ID_SIZE]; /* of a resume */
    bool may_be_stranded;          /* whether that may have left a disk on a lost node */
    struct origin origin;
    struct mount_plan *mounts;
    json_t *network;         /* what the keeper is told of it */
    int64_t network_changes; /* the core's count from before that was read */
};

static void start_free(struct start *start)
{
    json_decref(start->network);
    mount_plan_free(&start->mounts);
    origin_close(&start->origin);
}

static int compose_network(struct start *start, struct error *err)
{
    json_decref(start->network);
    auto_db db = in_cluster(start->core) ? store_read(start->core->store) : NULL;
    int counted = firewall_count_changes(start->core, db, &start->network_changes, err);
    db_release(&db);
    start->network = counted < 0 ? NULL : firewall_compose(start->core, start->sandbox, err);
    return start->network ? 0 : -1;
}

/* What was asked for cannot be had, such as a mount. Another machine would do no better. */
static bool is_refusal(const struct error *err)
{
    return err->status == 400;
}

/* Returns when the session began, or -1 with the keeper discarded. */
static int64_t claim(struct start *start, struct keeper_handle *keeper, const json_t *workspace,
                     struct error *err)
{
    struct core *core = start->core;
    const struct sandbox *sandbox = start->sandbox;
    if (!*sandbox->sealed_authority)
        json_object_set(start->network, "authority", keeper->authority);
    /* A host name has at most 63 letters, digits and hyphens. */
    char hostname[64];
    TEXT_COPY(hostname, sandbox->name);
    for (char *c = hostname; (c = strchr(c, '_'));)
        *c = '-';
    json_t *request = JSON("{ss ss so*}", "hostname", hostname, "machineId",
                           strchr(sandbox->id, '_') + 1, "workspace", json_deep_copy(workspace));
    json_object_set(request, "network", start->network);
    json_put_int(request, "timeout", sandbox->timeout);
    json_put_int(request, "outputLimit", core->host.settings.output_limit);
    json_put_int(request, "diskReserve", core->host.settings.disk_reserve);
    if (in_cluster(core))
        json_object_set_new(request, "lease", lease_for_keeper(core));
    mounts_add_to_claim(start->mounts, request);
    auto_json *reply = link_send(&keeper->link, request, err) < 0
                           ? NULL
                           : link_receive(&keeper->link, deadline_in(CLAIM_MS), err);
    if (reply)
        return json_int_at(reply, "startedAt");
    keeper_discard(core, keeper);
    if (is_refusal(err))
        return -1;
    return fail_internal(err, "%s", err->status == 410 ? "the keeper died" : err->message);
}

static int64_t acquire_machine(struct start *start, struct keeper_handle *ret, struct error *err)
{
    struct core *core = start->core;
    const struct sandbox *sandbox = start->sandbox;
    const json_t *workspace = start->origin.workspace;
    struct shape shape = {
        .vcpus = sandbox->vcpus, .disk_bytes = sandbox->disk_bytes, .isolation = start->isolation};
    TEXT_COPY(shape.image.hex, sandbox->image_digest);
    bool resumes = *sandbox->snapshot_id;
    if (pool_take(core, &shape, resumes ? POOL_BARE : POOL_BLANK, ret)) {
        int64_t started_at = claim(start, ret, resumes ? workspace : NULL, err);
        start->is_from_pool = started_at >= 0;
        if (started_at >= 0 || is_refusal(err))
            return started_at;
        log_line("a machine from the pool failed: %s", err->message);
    }
    auto_blueprint blueprint = {0};
    if (blueprint_get(core, &shape, &blueprint, err) < 0)
        return -1;
    /* Nothing of the user's has run yet, so a machine that dies gets a second try. */
    for (int64_t retry_until = deadline_in(RETRY_WITHIN_MS);; retry_until = 0) {
        int64_t started_at = keeper_launch(core, &blueprint, workspace, false, ret, err) < 0
                                 ? -1
                                 : claim(start, ret, NULL, err);
        if (started_at >= 0 || is_refusal(err) || monotonic_ms() >= retry_until)
            return started_at;
        log_line("a machine failed to start, and is tried once more: %s", err->message);
    }
}

static void fill_session(const struct start *start, struct session *session)
{
    const struct core *core = start->core;
    struct sandbox *sandbox = start->sandbox;
    TEXT_COPY(session->snapshot_id, start->origin.snapshot.id);
    TEXT_COPY(session->base_layer_id, start->origin.snapshot.layer_id);
    TEXT_COPY(session->overlay_options, json_text_at(start->origin.workspace, "overlayOptions"));
    TEXT_COPY(session->sandbox_id, sandbox->id);
    TEXT_COPY(session->project_id, sandbox->project_id);
    TEXT_COPY(session->sandbox_name, sandbox->name);
    TEXT_COPY(session->status, "running");
    bool is_container = start->isolation == ISOLATION_CONTAINER;
    TEXT_COPY(session->engine, is_container ? engine_container.name : core->host.engine->name);
    TEXT_COPY(session->node_id, core->node_id);
    TEXT_COPY(session->region, in_cluster(core) ? core->host.settings.region : sandbox->region);
    row_set(&session->cwd, sandbox->cwd);
    row_set(&session->network_policy, sandbox->network_policy);
    row_set(&session->fault, "");
    TEXT_COPY(session->runtime, sandbox->runtime);
    session->is_first = start->is_new;
    session->logs_expire = true;
    session->networked = core->host.networked;
    session->lead_time = sandbox->lead_time;
    session->vcpus = sandbox->vcpus;
    session->timeout = sandbox->timeout;
    session->updated_at = session->started_at;
    sandbox_mirror_session(sandbox, session);
}

/*
 * A secret or a network may have changed while the machine started, when no one could find it to
 * tell it. So the transaction that makes it known begins only once it has missed nothing.
 */
static struct db *begin_briefed(struct start *start, const struct session *session,
                                struct error *err)
{
    struct core *core = start->core;
    for (;;) {
        auto_db db = store_begin(core->store, err);
        int64_t changes;
        if (!db || firewall_count_changes(core, db, &changes, err) < 0)
            return NULL;
        if (!session->networked || start->network_changes == changes)
            return TAKE(db);
        db_release(&db);
        auto_json *told = TAKE(start->network);
        if (compose_network(start, err) < 0 ||
            (!json_equal(told, start->network) &&
             firewall_send(core, session->id, start->network, err) < 0))
            return NULL;
    }
}

int sandbox_fail_name_taken(const char *name, struct error *err)
{
    return fail_input(err, "a sandbox named \"%s\" already exists", name);
}

/* A commit that seemed to fail may take effect after its turn has passed on. */
static int check_still_stopped(const struct start *start, struct db *db, struct error *err)
{
    const struct sandbox *sandbox = start->sandbox;
    int same = db_run(db, "SELECT 1 FROM sandboxes WHERE id = $1 AND session_id = $2",
                      DB_ARGS(DB_TEXT(sandbox->id), DB_TEXT(start->last_session_id)), err);
    if (same != 0)
        return MIN(same, 0);
    return fail(err, 503, "unavailable", "\"%s\" has changed while it was being resumed; try again",
                sandbox->name);
}

/* What one machine knows from its memory, and a node only from the store. */
static int check_in_cluster(const struct start *start, struct db *db, struct error *err)
{
    const struct sandbox *sandbox = start->sandbox;
    int taken = start->is_new
                    ? db_run(db, "SELECT 1 FROM sandboxes WHERE project_id = $1 AND name = $2",
                             DB_ARGS(DB_TEXT(sandbox->project_id), DB_TEXT(sandbox->name)), err)
                    : 0;
    if (taken != 0)
        return taken < 0 ? -1 : sandbox_fail_name_taken(sandbox->name, err);
    if (node_check_ready(start->core, db, err) < 0)
        return -1;
    return quota_check_stored_start(db, start->project, sandbox->vcpus, err);
}

static int store_start(struct start *start, const struct session *session, struct error *err)
{
    const struct sandbox *sandbox = start->sandbox;
    auto_strings freed = {0};
    auto_db db = begin_briefed(start, session, err);
    if (!db ||
        (in_cluster(start->core) && (check_in_cluster(start, db, err) < 0 ||
                                     image_check_exists(db, sandbox->image_digest, err) < 0)) ||
        (start->may_be_stranded && stranded_give_up(db, start->last_session_id, &freed, err) < 0) ||
        /* A project cannot be deleted while it has a sandbox. */
        (start->is_new ? project_check_exists(db, sandbox->project_id, err)
                       : check_still_stopped(start, db, err)) < 0 ||
        origin_commit(db, &start->origin, err) < 0 ||
        (start->is_new ? db_insert : db_update)(db, &sandbox_table, sandbox, err) < 0 ||
        db_insert(db, &session_table, session, err) < 0 ||
        mounts_commit(db, start->mounts, session->id, err) < 0 ||
        (start->is_new && (tags_index(db, sandbox, err) < 0 || ports_index(db, sandbox, err) < 0)))
        return -1;
    return db_commit(db, err);
}

static void report_start(const struct start *start, const struct session *session)
{
    int64_t elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start->cause.began_ns;
    const char *isolation = isolation_name(start->isolation), *project = start->project->name;
    count_start(start->cause.path, isolation, start->is_from_pool, (double)elapsed_ns / 1e9);
    stats_begin(start->core, session, project, false);
    log_event("session started",
              JSON("{ss ss ss ss ss ss sI}", "sandbox", session->sandbox_name, "session",
                   session->id, "project", project, "path", start_path_name(start->cause.path),
                   "isolation", isolation, "pool", start->is_from_pool ? "hit" : "miss",
                   "durationMs", (json_int_t)(elapsed_ns / 1000000)));
}

static int start_admitted(struct start *start, struct session *session, struct error *err)
{
    struct core *core = start->core;
    struct sandbox *sandbox = start->sandbox;
    session->created_at = epoch_ms();
    if (compose_network(start, err) < 0 ||
        !(start->mounts = mounts_reserve(core, sandbox, start->is_new, err)))
        return -1;

    struct keeper_handle keeper;
    session->started_at = acquire_machine(start, &keeper, err);
    if (session->started_at < 0)
        return fail_context(err, "start the sandbox");
    TEXT_COPY(session->id, keeper.id);
    if (!*sandbox->sealed_authority)
        firewall_set_authority(core, sandbox, keeper.authority);
    fill_session(start, session);
    if (store_start(start, session, err) < 0) {
        keeper_discard(core, &keeper);
        if (in_cluster(core) && err->status == 503)
            arrears_add(recovery_settle_doubt, session->id);
        return -1;
    }
    report_start(start, session);
    session_watch(core, &keeper, grant_for(sandbox));
    return 0;
}

static int check_container(const struct start *start, struct error *err)
{
    struct core *core = start->core;
    const struct origin *origin = &start->origin;
    auto_image_use image = {0};
    if (container_check_host(&core->host.cgroup, err) < 0 ||
        mountable_check_snapshot(start->isolation, &origin->snapshot, &origin->chain, err) < 0)
        return -1;
    if (image_use_begin(core, start->sandbox->image_digest, &image, err) < 0)
        return err->status == 404 ? fail_internal(err, "%s", err->message) : -1;
    return mountable_check_image(start->isolation, &image.row, err);
}

/* Before any download or machine is spent on it. */
static int check_node(struct start *start, struct error *err)
{
    struct core *core = start->core;
    const struct sandbox *sandbox = start->sandbox;
    auto_snapshot snapshot = {0};
    start->may_be_stranded = !start->is_new && text_equal(sandbox->status, "failed");
    auto_db db = store_read(core->store);
    if ((*sandbox->snapshot_id &&
         db_get_by_key(db, &snapshot_table, sandbox->snapshot_id, &snapshot, err) < 0) ||
        regions_check_here(core, sandbox, &snapshot, err) < 0)
        return -1;
    return start->project->max_sandboxes || start->project->max_vcpus || *snapshot.id
               ? check_in_cluster(start, db, err)
               : 0;
}

int session_start(struct core *core, const struct project *project, struct sandbox *sandbox,
                  struct start_cause cause, struct session *ret, struct error *err)
{
    CLEANUP(start_free)
    struct start start = {core,
                          project,
                          sandbox,
                          cause,
                          cause.path != START_RESUME,
                          isolation_for(&core->host, project)};
    TEXT_COPY(start.last_session_id, sandbox->session_id);
    TEXT_COPY(sandbox->isolation, isolation_name(start.isolation));
    if ((in_cluster(core) && check_node(&start, err) < 0) ||
        origin_open(core, sandbox, &start.origin, err) < 0 ||
        (start.isolation == ISOLATION_CONTAINER && check_container(&start, err) < 0))
        return -1;
    struct grant grant = grant_for(sandbox);
    if (admission_request(core, project, grant, err) < 0)
        return -1;
    session_free(ret);
    int result = start_admitted(&start, ret, err);
    admission_started(core);
    if (result < 0 && err->status >= 500)
        count_start_failure(cause.path, sandbox->isolation);
    if (result < 0) {
        HOLD(&core->lock);
        admission_release(core, grant);
    }
    return result;
}
