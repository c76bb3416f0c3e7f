#include "core/session_start.h"

#include "base/log.h"
#include "base/text.h"
#include "core/firewall.h"
#include "core/firewall_sync.h"
#include "core/pool.h"
#include "core/ports.h"
#include "core/projects.h"
#include "core/sessions.h"
#include "core/settle.h"
#include "core/tags.h"

#define CLAIM_MS 240000
#define QUICK_FAILURE_MS 5000

/* What a keeper is told of its network, and core->network_changes from before that was read. */
struct briefing {
    json_t *network;
    int64_t changes;
};

static void briefing_free(struct briefing *briefing)
{
    json_decref(briefing->network);
}

static int prepare_briefing(struct core *core, const struct sandbox *sandbox, struct briefing *ret,
                            struct error *err)
{
    briefing_free(ret);
    ret->changes = core->network_changes;
    ret->network = firewall_compose(core, sandbox, err);
    return ret->network ? 0 : -1;
}

/* Returns when the session began, or -1 with the keeper discarded. */
static int64_t claim(struct core *core, struct keeper_handle *keeper, const struct sandbox *sandbox,
                     const json_t *workspace, json_t *network, struct error *err)
{
    if (!*sandbox->sealed_authority)
        json_object_set(network, "authority", keeper->authority);
    /* A host name has at most 63 letters, digits and hyphens. */
    char hostname[64];
    TEXT_COPY(hostname, sandbox->name);
    for (char *c = hostname; (c = strchr(c, '_'));)
        *c = '-';
    json_t *request = JSON("{ss ss so*}", "hostname", hostname, "machineId",
                           strchr(sandbox->id, '_') + 1, "workspace", json_deep_copy(workspace));
    json_object_set(request, "network", network);
    json_put_int(request, "timeout", sandbox->timeout);
    json_put_int(request, "outputLimit", core->host.settings.output_limit);
    json_put_int(request, "diskReserve", core->host.settings.disk_reserve);
    auto_json *reply = link_send(&keeper->link, request, err) < 0
                           ? NULL
                           : link_receive(&keeper->link, deadline_in(CLAIM_MS), err);
    if (reply)
        return json_int_at(reply, "startedAt");
    keeper_discard(core, keeper);
    return fail_internal(err, "%s", err->status == 410 ? "the keeper died" : err->message);
}

static int64_t acquire_machine(struct core *core, const struct sandbox *sandbox,
                               const json_t *workspace, json_t *network, struct keeper_handle *ret,
                               struct error *err)
{
    struct shape shape = {.vcpus = sandbox->vcpus, .disk_bytes = sandbox->disk_bytes};
    TEXT_COPY(shape.image.hex, sandbox->image_digest);
    bool resumes = *sandbox->snapshot_id;
    if (pool_take(core, &shape, resumes ? POOL_BARE : POOL_BLANK, ret)) {
        int64_t started_at = claim(core, ret, sandbox, resumes ? workspace : NULL, network, err);
        if (started_at >= 0)
            return started_at;
        log_line("a machine from the pool failed: %s", err->message);
    }
    /* Nothing of the user's has run yet, so a machine that dies at once gets a second try. */
    for (int64_t retry_until = deadline_in(QUICK_FAILURE_MS);; retry_until = 0) {
        int64_t started_at = keeper_launch(core, &shape, workspace, false, ret, err) < 0
                                 ? -1
                                 : claim(core, ret, sandbox, NULL, network, err);
        if (started_at >= 0 || monotonic_ms() >= retry_until)
            return started_at;
        log_line("a machine failed to start, and is tried once more: %s", err->message);
    }
}

/* Returns the workspace to start from, and notes it in the session. */
static json_t *choose_workspace(struct core *core, const struct sandbox *sandbox,
                                struct session *session, struct error *err)
{
    if (!*sandbox->snapshot_id)
        return keeper_blank_workspace();
    auto_snapshot snapshot = {0};
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &snapshot_table, sandbox->snapshot_id, &snapshot, err);
    db_release(&db);
    if (found == 0)
        error_set(err, 410, "snapshot_not_found", "the snapshot %s is gone", sandbox->snapshot_id);
    if (found <= 0)
        return NULL;
    TEXT_COPY(session->snapshot_id, snapshot.id);
    TEXT_COPY(session->base_layer_id, snapshot.layer_id);
    return keeper_snapshot_workspace(core, &snapshot, err);
}

static void fill_session(const struct core *core, struct sandbox *sandbox, bool is_new,
                         struct session *session)
{
    TEXT_COPY(session->sandbox_id, sandbox->id);
    TEXT_COPY(session->project_id, sandbox->project_id);
    TEXT_COPY(session->sandbox_name, sandbox->name);
    TEXT_COPY(session->status, "running");
    TEXT_COPY(session->engine, core->host.engine->name);
    TEXT_COPY(session->region, sandbox->region);
    row_set(&session->cwd, sandbox->cwd);
    row_set(&session->network_policy, sandbox->network_policy);
    row_set(&session->fault, "");
    session->is_first = is_new;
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
static struct db *begin_briefed(struct core *core, const struct sandbox *sandbox,
                                const struct session *session, struct briefing *briefing,
                                struct error *err)
{
    for (;;) {
        auto_db db = store_begin(core->store, err);
        if (!db || !session->networked || briefing->changes == core->network_changes)
            return TAKE(db);
        db_release(&db);
        auto_json *told = TAKE(briefing->network);
        if (prepare_briefing(core, sandbox, briefing, err) < 0 ||
            (!json_equal(told, briefing->network) &&
             firewall_send(core, session->id, briefing->network, err) < 0))
            return NULL;
    }
}

static int store_start(struct core *core, const struct sandbox *sandbox,
                       const struct session *session, struct briefing *briefing, struct error *err)
{
    bool is_new = session->is_first;
    auto_db db = begin_briefed(core, sandbox, session, briefing, err);
    if (!db || project_check_exists(db, sandbox->project_id, err) < 0 ||
        (is_new ? db_insert : db_update)(db, &sandbox_table, sandbox, err) < 0 ||
        db_insert(db, &session_table, session, err) < 0 ||
        (is_new && (tags_index(db, sandbox, err) < 0 || ports_index(db, sandbox, err) < 0)))
        return -1;
    return db_commit(db, err);
}

static int start_admitted(struct core *core, struct sandbox *sandbox, bool is_new,
                          struct session *session, struct error *err)
{
    session->created_at = epoch_ms();
    auto_json *workspace = choose_workspace(core, sandbox, session, err);
    CLEANUP(briefing_free) struct briefing briefing = {0};
    if (!workspace || prepare_briefing(core, sandbox, &briefing, err) < 0)
        return -1;
    TEXT_COPY(session->overlay_options, json_text_at(workspace, "overlayOptions"));

    struct keeper_handle keeper;
    session->started_at = acquire_machine(core, sandbox, workspace, briefing.network, &keeper, err);
    if (session->started_at < 0)
        return fail_context(err, "start the sandbox");
    TEXT_COPY(session->id, keeper.id);
    if (!*sandbox->sealed_authority)
        firewall_set_authority(core, sandbox, keeper.authority);
    fill_session(core, sandbox, is_new, session);
    if (store_start(core, sandbox, session, &briefing, err) < 0) {
        keeper_discard(core, &keeper);
        return -1;
    }
    session_watch(core, &keeper, grant_for(sandbox));
    return 0;
}

int session_start(struct core *core, const struct project *project, struct sandbox *sandbox,
                  bool is_new, struct session *ret, struct error *err)
{
    struct grant grant = grant_for(sandbox);
    if (admission_request(core, project, grant, err) < 0)
        return -1;
    session_free(ret);
    int result = start_admitted(core, sandbox, is_new, ret, err);
    admission_started(core);
    if (result < 0) {
        HOLD(&core->lock);
        admission_release(core, grant);
    }
    return result;
}
