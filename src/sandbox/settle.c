#include "sandbox/settle.h"

#include "base/log.h"
#include "base/text.h"
#include "capacity/admission.h"
#include "capacity/stats.h"
#include "capacity/usage.h"
#include "keeper/link.h"
#include "metrics/counters.h"
#include "sandbox/live.h"
#include "sandbox/mounts.h"
#include "storage/compaction.h"
#include "storage/snapshots.h"

void sandbox_mirror_session(struct sandbox *sandbox, const struct session *session)
{
    if (!text_equal(sandbox->status, session->status))
        sandbox->status_updated_at = session->updated_at;
    TEXT_COPY(sandbox->status, session->status);
    TEXT_COPY(sandbox->session_id, session->id);
    sandbox->expires_at = session->stopped_at ? 0 : session->started_at + session->timeout;
    sandbox->updated_at = session->updated_at;
}

static int store_both(struct db *db, struct sandbox *sandbox, const struct session *session,
                      struct error *err)
{
    sandbox_mirror_session(sandbox, session);
    if (db_update(db, &session_table, session, err) < 0)
        return -1;
    return db_update(db, &sandbox_table, sandbox, err);
}

int session_store_change(struct db *db, const struct session *session, struct error *err)
{
    auto_sandbox sandbox = {0};
    if (db_get_by_key(db, &sandbox_table, session->sandbox_id, &sandbox, err) < 0)
        return -1;
    return store_both(db, &sandbox, session, err);
}

int session_mirror_policy(struct db *db, const struct sandbox *sandbox, struct error *err)
{
    return db_run(db,
                  "UPDATE sessions SET network_policy = $1, updated_at = $2"
                  " WHERE id = $3 AND stopped_at = 0",
                  DB_ARGS(DB_TEXT(sandbox->network_policy), DB_INT(sandbox->updated_at),
                          DB_TEXT(sandbox->session_id)),
                  err);
}

/* Returns 0 if there is nothing left to settle. */
static int load(struct db *db, const char *id, struct session *session, struct sandbox *sandbox,
                struct error *err)
{
    int found = db_get_by_key(db, &session_table, id, session, err);
    if (found <= 0 || session->stopped_at)
        return MIN(found, 0);
    return db_get_by_key(db, &sandbox_table, session->sandbox_id, sandbox, err);
}

/* `result` is NULL if the keeper did not live to write one. */
static void apply_result(const json_t *result, struct session *session, struct sandbox *sandbox)
{
    TEXT_COPY(session->stop_reason, result ? json_text_at(result, "reason") : "error");
    /* A keeper of an earlier release knows no such reason. */
    if (session->wants_snapshot && text_equal(session->stop_reason, "requested"))
        TEXT_COPY(session->stop_reason, "snapshot");
    row_set(&session->fault, result ? json_text_at(result, "fault") : "its keeper was lost");
    TEXT_COPY(session->status, text_equal(session->stop_reason, "error") ? "failed" : "stopped");
    session->updated_at = epoch_ms();
    session->stopped_at = result ? json_int_at(result, "stoppedAt")
                                 : MIN(session->updated_at, session->started_at + session->timeout);
    session->requested_stop_at = json_int_at(result, "requestedStopAt");
    usage_take_counters(session, result);
    sandbox->total_ingress_bytes += session->ingress_bytes;
    sandbox->total_egress_bytes += session->egress_bytes;
    sandbox->total_cpu_ms += session->cpu_ms;
    sandbox->total_duration_ms += MAX(0, session->stopped_at - session->started_at);
}

static bool keeps_workspace(const struct sandbox *sandbox, const struct session *session,
                            const json_t *result)
{
    bool is_wanted = sandbox->persistent || json_bool_at(result, "keep");
    return session->wants_snapshot || (is_wanted && !json_bool_at(result, "discard"));
}

static int store_layer(struct db *db, const struct sandbox *sandbox, const struct session *session,
                       struct layer *layer, struct error *err)
{
    TEXT_COPY(layer->parent_id, session->base_layer_id);
    TEXT_COPY(layer->project_id, sandbox->project_id);
    TEXT_COPY(layer->sandbox_id, sandbox->id);
    layer->disk_bytes = sandbox->disk_bytes;
    return db_insert(db, &layer_table, layer, err);
}

static int store_snapshot(struct db *db, struct sandbox *sandbox, struct session *session,
                          struct layer *layer, struct strings *freed, struct error *err)
{
    bool is_asked = session->wants_snapshot;
    struct snapshot_order order = {
        .layer = layer,
        .method = is_asked ? "manual" : "automatic",
        .expiration = is_asked ? session->snapshot_expiration : EXPIRATION_UNSET,
        .becomes_current = !session->is_rolled_back,
    };
    auto_snapshot snapshot = {0};
    if (store_layer(db, sandbox, session, layer, err) < 0)
        return -1;
    return snapshot_record(db, sandbox, session, &order, &snapshot, freed, err);
}

int settle_lost(struct db *db, struct session *session, const struct node *node, struct error *err)
{
    auto_sandbox sandbox = {0};
    if (db_get_by_key(db, &sandbox_table, session->sandbox_id, &sandbox, err) < 0)
        return -1;
    /* The latest that it can have run. */
    int64_t latest = MIN(node->seen_at + node->lease_ms, session->started_at + session->timeout);
    auto_json *result = JSON("{ss so sI sI}", "reason", "error", "fault",
                             json_sprintf("its node %s was lost", node->name), "stoppedAt",
                             (json_int_t)MAX(session->started_at, MIN(latest, epoch_ms())),
                             "requestedStopAt", (json_int_t)session->requested_stop_at);
    apply_result(result, session, &sandbox);
    if (usage_record(db, &sandbox, session, err) < 0)
        return -1;
    return store_both(db, &sandbox, session, err);
}

int settle_found(struct db *db, const char *id, struct layer *layers, size_t count,
                 struct strings *freed, struct error *err)
{
    auto_session session = {0};
    auto_sandbox sandbox = {0};
    int found = db_get_by_key(db, &session_table, id, &session, err);
    if (found > 0)
        found = db_get_by_key(db, &sandbox_table, session.sandbox_id, &sandbox, err);
    if (found <= 0)
        return found < 0 ? -1 : fail_internal(err, "the store has lost the session %s", id);
    session.updated_at = epoch_ms();
    *session.pending_layer_id = '\0';
    for (size_t i = 0; i + 1 < count; i++) {
        if (store_layer(db, &sandbox, &session, &layers[i], err) < 0)
            return -1;
        TEXT_COPY(session.base_layer_id, layers[i].id);
    }
    if (store_snapshot(db, &sandbox, &session, &layers[count - 1], freed, err) < 0)
        return -1;
    return store_both(db, &sandbox, &session, err);
}

static void report_end(struct core *core, const struct session *session)
{
    auto_project project = {0};
    auto_db db = store_read(core->store);
    db_get_by_key(db, &project_table, session->project_id, &project, &(struct error){0});
    db_release(&db);
    json_t *fields = JSON("{ss ss ss ss}", "sandbox", session->sandbox_name, "session", session->id,
                          "project", project.name, "reason", session->stop_reason);
    if (*session->fault)
        json_put_text(fields, "detail", session->fault);
    json_put_int(fields, "durationMs", MAX(0, session->stopped_at - session->started_at));
    json_put_int(fields, "cpuMs", session->cpu_ms);
    count_session_end(session->stop_reason);
    log_event("session ended", fields);
}

enum {
    SETTLED,
    CHANGED_MEANWHILE
};

static int store_end(struct core *core, const char *id, const json_t *result, struct error *err)
{
    auto_session session = {0};
    auto_sandbox sandbox = {0};
    auto_db db = store_read(core->store);
    int found = load(db, id, &session, &sandbox, err);
    db_release(&db);
    if (found <= 0)
        return found;

    bool wanted = keeps_workspace(&sandbox, &session, result), keep = wanted;
    struct layer layer;
    if (keep && layer_finish(core, id, id, &layer, err) < 0) {
        if (err->status != 404)
            return -1;
        log_line("%s keeps its last snapshot: %s", sandbox.name, err->message);
        keep = false;
    }
    if (keep)
        layer_set_clean(core, &layer, json_bool_at(result, "flushed"));

    /* Sealing can take long, so the rows are read again now that nothing can change them. */
    db = store_begin(core->store, err);
    found = db ? load(db, id, &session, &sandbox, err) : -1;
    if (found <= 0)
        return found;
    if (wanted != keeps_workspace(&sandbox, &session, result))
        return CHANGED_MEANWHILE;
    apply_result(result, &session, &sandbox);
    auto_strings freed = {0};
    if ((keep && store_snapshot(db, &sandbox, &session, &layer, &freed, err) < 0) ||
        usage_record(db, &sandbox, &session, err) < 0 ||
        store_both(db, &sandbox, &session, err) < 0 ||
        layers_release(db, session.base_layer_id, &freed, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);

    if (keep)
        compaction_request(core, id);
    else
        unlink(HOME_LAYER(&core->host.home, id));
    layers_discard(core, &freed);
    report_end(core, &session);
    return SETTLED;
}

int settle_session(struct core *core, const char *id, struct error *err)
{
    const char *dir = HOME_SESSION(&core->host.home, id);
    auto_json *result = json_read_file(PATH("%s/" KEEPER_RESULT, dir));
    admission_drop_ballast_if_full(core);
    if (live_settle(core, id, err) < 0 ||
        mounts_settle(core, id, json_bool_at(result, "flushed"), err) < 0)
        return -1;
    for (int outcome; (outcome = store_end(core, id, result, err)) != SETTLED;)
        if (outcome < 0)
            return -1;
    stats_end(core, id, result);
    unlink(PATH("%s/" KEEPER_RESULT, dir));
    unlink(PATH("%s/" KEEPER_SOCKET, dir));
    admission_restore_ballast(core);
    return 0;
}
