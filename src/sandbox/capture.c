#include "sandbox/capture.h"

#include "base/text.h"
#include "cluster/turns.h"
#include "sandbox/live.h"
#include "sandbox/remote.h"
#include "sandbox/sessions.h"
#include "sandbox/settle.h"
#include "storage/compaction.h"
#include "storage/snapshots.h"

/* A session that is gone with its sandbox has stopped too. */
static int reload(struct db *db, struct session *session, struct sandbox *sandbox,
                  struct error *err)
{
    int found = db_get_by_key(db, &session_table, session->id, session, err);
    if (found > 0)
        found = db_get_by_key(db, &sandbox_table, session->sandbox_id, sandbox, err);
    return found == 0 ? link_fail_stopped(err) : MIN(found, 0);
}

/* Once this is stored, the session's end leaves a snapshot, whichever daemon sees it. */
static int store_intent(struct core *core, struct session *session, int64_t expiration,
                        struct error *err)
{
    admission_drop_ballast_if_full(core);
    auto_sandbox sandbox = {0};
    auto_db db = store_begin(core->store, err);
    if (!db || reload(db, session, &sandbox, err) < 0)
        return -1;
    if (session->wants_snapshot && session->snapshot_expiration == expiration)
        return 0;
    if (session->stopped_at)
        return link_fail_stopped(err);
    if (session->requested_stop_at)
        return fail(err, 422, session->wants_snapshot ? "sandbox_snapshotting" : "sandbox_stopping",
                    "the session is stopping");
    TEXT_COPY(session->status, "snapshotting");
    session->wants_snapshot = true;
    session->is_rolled_back = false;
    session->snapshot_expiration = expiration;
    session->requested_stop_at = session->updated_at = epoch_ms();
    return session_store_change(db, session, err) < 0 ? -1 : db_commit(db, err);
}

int capture_stopping(struct core *core, struct session *session, int64_t expiration,
                     struct snapshot *ret, struct error *err)
{
    auto_turn turn = {0};
    if (turn_take(core, session->project_id, session->sandbox_name, &turn, err) < 0 ||
        store_intent(core, session, expiration, err) < 0)
        return -1;
    bool is_repeat = session->stopped_at;
    if (!is_repeat && session_stop(core, session->id, STOP_SNAPSHOT, err) < 0)
        return -1;

    auto_sandbox sandbox = {0};
    auto_db db = store_read(core->store);
    int found =
        reload(db, session, &sandbox, err) < 0 ? -1 : snapshot_of_stop(db, session->id, ret, err);
    if (found < 0)
        return -1;
    if (!is_repeat)
        return found ? 0
                     : fail(err, 409, "snapshot_failed",
                            "the session has stopped, but its disk was lost; see the daemon's log");
    bool still_holds = found && !sandbox.snapshot_gone &&
                       text_equal(sandbox.snapshot_id, ret->id) &&
                       text_equal(sandbox.session_id, session->id);
    return still_holds ? 0 : link_fail_stopped(err);
}

int capture_live(struct core *core, struct session *session, struct live_capture *capture,
                 struct snapshot *ret, struct error *err)
{
    if (session_is_elsewhere(core, session))
        return remote_capture_live(core, session, capture, ret, err);
    auto_turn turn = {0};
    struct sealing sealing;
    if (turn_take(core, session->project_id, session->sandbox_name, &turn, err) < 0 ||
        live_seal_workspace(core, session->id, &sealing, err) < 0)
        return -1;
    capture->paused_us = sealing.paused_us;

    struct layer layer;
    auto_sandbox sandbox = {0};
    auto_db db = store_begin(core->store, err);
    if (!db || reload(db, session, &sandbox, err) < 0)
        return -1;
    /* If it has ended since, this would be older than the snapshot of its stop. */
    int found =
        session->stopped_at ? 0 : db_get_by_key(db, &layer_table, sealing.layer_id, &layer, err);
    if (found <= 0)
        return found < 0 ? -1 : link_fail_stopped(err);

    struct snapshot_order order = {&layer, "live", capture->expiration, !capture->is_for_fork,
                                   capture->is_for_fork};
    auto_strings freed = {0};
    session->updated_at = epoch_ms();
    if (snapshot_record(db, &sandbox, session, &order, ret, &freed, err) < 0 ||
        session_store_change(db, session, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    layers_discard(core, &freed);
    compaction_request(core, layer.id);
    return 0;
}
