#include "sandbox/remote.h"

#include "base/text.h"
#include "cluster/calls.h"
#include "cluster/lease.h"
#include "sandbox/catch_up.h"
#include "sandbox/drives.h"
#include "sandbox/firewall_sync.h"
#include "sandbox/ports.h"
#include "sandbox/recovery.h"

/* Longer than a node waits for a keeper that waits for its guest. */
#define PATIENCE_MS 300000
#define HINT_MS 2000
#define STATUS_MAX_MS 30000

static json_t *done_unless(int result)
{
    return result < 0 ? NULL : json_object();
}

/* Ids come to name files, so even a node's are checked. */
static const char *session_of(const json_t *request, struct error *err)
{
    const char *id = json_text_at(request, "session");
    if (id_is_valid(SESSION_ID_PREFIX, id))
        return id;
    error_set(err, 400, "bad_request", "another node has named no session");
    return NULL;
}

static json_t *ask(struct core *core, const char *node_id, const char *name, json_t *request,
                   struct error *err)
{
    return node_call(core, node_id, name, request, deadline_in(PATIENCE_MS), err);
}

static void hint(struct core *core, const char *node_id, const char *name, json_t *request)
{
    struct error ignored;
    json_decref(node_call(core, node_id, name, request, deadline_in(HINT_MS), &ignored));
}

int remote_find_owner(struct core *core, const char *session_id, char ret_node_id[ID_SIZE],
                      struct error *err)
{
    if (!in_cluster(core) || session_is_watched(core, session_id))
        return 0;
    auto_session session = {0};
    if (session_get(core, session_id, &session, err) < 0)
        return err->status == 404 ? 0 : -1;
    text_copy(ret_node_id, ID_SIZE, session.node_id);
    return session_is_elsewhere(core, &session);
}

/* After a failed call: returns 0 if the session has ended meanwhile, as when its node was lost. */
static int fail_unless_ended(struct core *core, const char *session_id, struct error *err)
{
    char node_id[ID_SIZE];
    return remote_find_owner(core, session_id, node_id, &(struct error){0}) == 0 ? 0 : -1;
}

static json_t *answer_status(struct core *core, const json_t *request, struct error *err)
{
    const char *id = session_of(request, err);
    int64_t patience_ms = MIN(json_int_at(request, "patience"), STATUS_MAX_MS);
    return id ? JSON("{so*}", "status", keeper_status(core, id, deadline_in(patience_ms))) : NULL;
}

json_t *session_status(const struct core *core, const struct session *session, int64_t deadline)
{
    if (!session_is_elsewhere(core, session))
        return keeper_status(core, session->id, deadline);
    json_t *request = JSON("{ss sI}", "session", session->id, "patience",
                           (json_int_t)(deadline - monotonic_ms()));
    auto_json *answer =
        node_call(core, session->node_id, "session-status", request, deadline, &(struct error){0});
    return json_incref(json_object_get(answer, "status"));
}

static json_t *answer_stop(struct core *core, const json_t *request, struct error *err)
{
    const char *id = session_of(request, err);
    enum stop_kind kind = json_bool_at(request, "discard")    ? STOP_DISCARD
                          : json_bool_at(request, "snapshot") ? STOP_SNAPSHOT
                                                              : STOP_PLAIN;
    return id ? done_unless(session_stop(core, id, kind, err)) : NULL;
}

int remote_session_stop(struct core *core, const char *node_id, const char *session_id,
                        enum stop_kind kind, struct error *err)
{
    json_t *request = JSON("{ss sb sb}", "session", session_id, "discard", kind == STOP_DISCARD,
                           "snapshot", kind == STOP_SNAPSHOT);
    auto_json *answer = ask(core, node_id, "session-stop", request, err);
    return answer ? 0 : fail_unless_ended(core, session_id, err);
}

static json_t *answer_is_running(struct core *core, const json_t *request, struct error *err)
{
    const char *id = session_of(request, err);
    int running = id ? session_is_running(core, id, err) : -1;
    return running < 0 ? NULL : JSON("{sb}", "running", running);
}

int remote_session_is_running(struct core *core, const char *node_id, const char *session_id,
                              struct error *err)
{
    auto_json *answer =
        ask(core, node_id, "session-is-running", JSON("{ss}", "session", session_id), err);
    return answer ? json_bool_at(answer, "running") : fail_unless_ended(core, session_id, err);
}

static json_t *answer_capture(struct core *core, const json_t *request, struct error *err)
{
    const char *id = session_of(request, err);
    struct live_capture capture = {json_int_at(request, "expiration"),
                                   json_bool_at(request, "isForFork")};
    auto_session session = {0};
    auto_snapshot snapshot = {0};
    if (!id || session_get(core, id, &session, err) < 0 ||
        capture_live(core, &session, &capture, &snapshot, err) < 0)
        return NULL;
    return JSON("{ss sI}", "snapshot", snapshot.id, "pausedUs", (json_int_t)capture.paused_us);
}

int remote_capture_live(struct core *core, struct session *session, struct live_capture *capture,
                        struct snapshot *ret, struct error *err)
{
    json_t *request = JSON("{ss sI sb}", "session", session->id, "expiration",
                           (json_int_t)capture->expiration, "isForFork", capture->is_for_fork);
    auto_json *answer = ask(core, session->node_id, "capture-live", request, err);
    if (!answer)
        return -1;
    capture->paused_us = json_int_at(answer, "pausedUs");
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &snapshot_table, json_text_at(answer, "snapshot"), ret, err);
    if (found > 0)
        found = db_get_by_key(db, &session_table, session->id, session, err);
    return found == 0 ? link_fail_stopped(err) : MIN(found, 0);
}

static json_t *answer_drive_capture(struct core *core, const json_t *request, struct error *err)
{
    struct drive drive;
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &drive_table, json_text_at(request, "drive"), &drive, err);
    db_release(&db);
    return done_unless(found > 0 ? drive_capture(core, &drive, err) : found);
}

int remote_drive_capture(struct core *core, const struct attachment *writer, struct error *err)
{
    auto_json *answer =
        ask(core, writer->node_id, "drive-capture", JSON("{ss}", "drive", writer->drive_id), err);
    return answer ? 0 : fail_unless_ended(core, writer->session_id, err);
}

static json_t *answer_firewall_sync(struct core *core, const json_t *request, struct error *err)
{
    return done_unless(firewall_sync(core, json_text_at(request, "sandbox"), err));
}

int remote_firewall_sync(struct core *core, const char *node_id, const char *sandbox_id,
                         struct error *err)
{
    auto_json *answer =
        ask(core, node_id, "firewall-sync", JSON("{ss}", "sandbox", sandbox_id), err);
    if (answer)
        return 0;
    auto_db db = store_aside(core->store);
    catch_up_mark(db, node_id, &(struct error){0});
    return -1;
}

static json_t *answer_ports_close(struct core *core, const json_t *request, struct error *err)
{
    ports_close_removed(core, json_text_at(request, "before"), json_text_at(request, "after"));
    return json_object();
}

void remote_ports_close_removed(struct core *core, const char *node_id, const char *before,
                                const char *after)
{
    hint(core, node_id, "ports-close", JSON("{ss ss}", "before", before, "after", after));
}

static json_t *answer_sweep(struct core *core, const json_t *request, struct error *err)
{
    const json_t *ids = json_object_get(request, "sessions");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (id && recovery_sweep_ended(core, id, 0, err) < 0)
            return NULL;
    }
    return json_object();
}

void remote_sessions_sweep(struct core *core, const char *node_id, json_t *session_ids)
{
    hint(core, node_id, "sessions-sweep", JSON("{sO}", "sessions", session_ids));
}

static json_t *answer_hasten(struct core *core, const json_t *request, struct error *err)
{
    lease_hasten();
    return json_object();
}

void remote_lease_hasten(struct core *core, const char *node_id)
{
    lease_hasten();
    if (!text_equal(node_id, core->node_id))
        hint(core, node_id, "lease-hasten", json_object());
}

void remote_offer_all(void)
{
    node_offer("session-status", answer_status);
    node_offer("session-stop", answer_stop);
    node_offer("session-is-running", answer_is_running);
    node_offer("capture-live", answer_capture);
    node_offer("drive-capture", answer_drive_capture);
    node_offer("firewall-sync", answer_firewall_sync);
    node_offer("ports-close", answer_ports_close);
    node_offer("sessions-sweep", answer_sweep);
    node_offer("lease-hasten", answer_hasten);
}
