#include "core/settle.h"

#include "base/log.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/snapshots.h"
#include "core/usage.h"
#include "disk/workspace.h"
#include "keeper/link.h"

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

int settle_session(struct core *core, const char *id, struct error *err)
{
    const char *dir = HOME_SESSION(&core->host.home, id);
    const char *layer = HOME_LAYER(&core->host.home, id);
    auto_json *result = json_read_file(PATH("%s/" KEEPER_RESULT, dir));
    auto_session session = {0};
    auto_sandbox sandbox = {0};
    auto_db db = store_read(core->store);
    int found = load(db, id, &session, &sandbox, err);
    db_release(&db);
    if (found <= 0)
        return found;

    admission_drop_ballast_if_full(core);
    bool keep = sandbox.persistent && !json_bool_at(result, "discard");
    int64_t layer_bytes = 0;
    if (keep && layer_seal(layer, &layer_bytes, err) < 0) {
        if (err->status != 404)
            return -1;
        log_line("%s keeps its last snapshot: %s", sandbox.name, err->message);
        keep = false;
    }

    /* Sealing can take long, so the rows are read again now that nothing can change them. */
    db = store_begin(core->store, err);
    found = db ? load(db, id, &session, &sandbox, err) : -1;
    if (found <= 0)
        return found;
    apply_result(result, &session, &sandbox);
    if ((keep && snapshot_record(db, &sandbox, &session, layer_bytes, err) < 0) ||
        usage_record(db, &sandbox, &session, err) < 0 ||
        store_both(db, &sandbox, &session, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);

    if (!keep)
        unlink(layer);
    unlink(PATH("%s/" KEEPER_RESULT, dir));
    unlink(PATH("%s/" KEEPER_SOCKET, dir));
    admission_restore_ballast(core);
    if (*session.fault)
        log_line("%s ended: %s", sandbox.name, session.fault);
    return 0;
}
