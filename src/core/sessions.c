#include "core/sessions.h"

#include <inttypes.h>
#include <signal.h>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/pool.h"
#include "core/ports.h"
#include "core/settle.h"
#include "core/tags.h"

#define CLAIM_MS 240000
#define QUICK_FAILURE_MS 5000
/* Longer than a keeper takes to give up on its guest. */
#define STOP_MS 120000
#define SETTLE_RETRY_MS 1000

struct live_session {
    struct live_session *next;
    struct core *core;
    struct keeper_handle keeper;
    struct grant grant;
};

static void *watch(void *argument)
{
    struct live_session *live = argument;
    struct core *core = live->core;
    keeper_await_end(core, &live->keeper, NO_DEADLINE);
    struct error err;
    for (bool first = true; settle_session(core, live->keeper.id, &err) < 0; first = false) {
        if (first)
            log_line("cannot record the end of %s, and will go on trying: %s", live->keeper.id,
                     err.message);
        sleep_ms(SETTLE_RETRY_MS);
    }

    HOLD(&core->lock);
    struct live_session **link = &core->live;
    while (*link != live)
        link = &(*link)->next;
    *link = live->next;
    admission_release(core, live->grant);
    keeper_handle_close(&live->keeper);
    free(live);
    pthread_cond_broadcast(&core->changed);
    return NULL;
}

static void begin_watch(struct core *core, struct keeper_handle *keeper, struct grant grant)
{
    link_close(&keeper->link);
    struct live_session *live = NEW(struct live_session);
    pthread_mutex_lock(&core->lock);
    *live = (struct live_session){core->live, core, *keeper, grant};
    core->live = live;
    pthread_mutex_unlock(&core->lock);
    /* The session is stored, so it must be watched; a lack of threads passes. */
    while (thread_start(watch, live, NULL) < 0)
        sleep_ms(SETTLE_RETRY_MS);
}

/* Returns when the session began, or -1 with the keeper discarded. */
static int64_t claim(struct core *core, struct keeper_handle *keeper, const struct sandbox *sandbox,
                     const json_t *workspace, struct error *err)
{
    /* A host name has at most 63 letters, digits and hyphens. */
    char hostname[64];
    TEXT_COPY(hostname, sandbox->name);
    for (char *c = hostname; (c = strchr(c, '_'));)
        *c = '-';
    json_t *request = JSON("{ss ss so*}", "hostname", hostname, "machineId",
                           strchr(sandbox->id, '_') + 1, "workspace", json_deep_copy(workspace));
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
                               const json_t *workspace, struct keeper_handle *ret,
                               struct error *err)
{
    struct shape shape = {.vcpus = sandbox->vcpus, .disk_bytes = sandbox->disk_bytes};
    TEXT_COPY(shape.image.hex, sandbox->image_digest);
    bool resumes = *sandbox->snapshot_id;
    if (pool_take(core, &shape, resumes ? POOL_BARE : POOL_BLANK, ret)) {
        int64_t started_at = claim(core, ret, sandbox, resumes ? workspace : NULL, err);
        if (started_at >= 0)
            return started_at;
        log_line("a machine from the pool failed: %s", err->message);
    }
    /* Nothing of the user's has run yet, so a machine that dies at once gets a second try. */
    for (int64_t retry_until = deadline_in(QUICK_FAILURE_MS);; retry_until = 0) {
        int64_t started_at = keeper_launch(core, &shape, workspace, false, ret, err) < 0
                                 ? -1
                                 : claim(core, ret, sandbox, NULL, err);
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
    struct snapshot snapshot;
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

static int store_start(struct core *core, struct sandbox *sandbox, bool is_new,
                       struct session *session, struct error *err)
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
    session->lead_time = sandbox->lead_time;
    session->vcpus = sandbox->vcpus;
    session->timeout = sandbox->timeout;
    session->updated_at = session->started_at;
    sandbox_mirror_session(sandbox, session);

    auto_db db = store_begin(core->store, err);
    if (!db || (is_new ? db_insert : db_update)(db, &sandbox_table, sandbox, err) < 0 ||
        db_insert(db, &session_table, session, err) < 0 ||
        (is_new && (tags_index(db, sandbox, err) < 0 || ports_index(db, sandbox, err) < 0)))
        return -1;
    /* Its project may have been deleted while the machine started. */
    int owned = db_run(db, "SELECT 1 FROM projects WHERE id = $1",
                       DB_ARGS(DB_TEXT(sandbox->project_id)), err);
    if (owned <= 0)
        return owned < 0 ? -1 : fail_missing(err, "the project was deleted");
    return db_commit(db, err);
}

static int start_admitted(struct core *core, struct sandbox *sandbox, bool is_new,
                          struct session *session, struct error *err)
{
    session->created_at = epoch_ms();
    auto_json *workspace = choose_workspace(core, sandbox, session, err);
    if (!workspace)
        return -1;
    TEXT_COPY(session->overlay_options, json_text_at(workspace, "overlayOptions"));

    struct keeper_handle keeper;
    session->started_at = acquire_machine(core, sandbox, workspace, &keeper, err);
    if (session->started_at < 0)
        return fail_context(err, "start the sandbox");
    TEXT_COPY(session->id, keeper.id);
    if (store_start(core, sandbox, is_new, session, err) < 0) {
        keeper_discard(core, &keeper);
        return -1;
    }
    begin_watch(core, &keeper, grant_for(sandbox));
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

int session_adopt(struct core *core, const struct session *session, struct error *err)
{
    auto_sandbox sandbox = {0};
    auto_db db = store_read(core->store);
    if (db_get_by_key(db, &sandbox_table, session->sandbox_id, &sandbox, err) < 0)
        return -1;
    db_release(&db);

    struct keeper_handle keeper;
    if (keeper_adopt(core, session->id, &keeper)) {
        /* The last daemon may have died between storing a change and telling the keeper. */
        json_int_t expires_at = session->started_at + session->timeout;
        json_t *request = session->requested_stop_at
                              ? JSON("{ss}", "op", "stop")
                              : JSON("{ss sI}", "op", "expire", "at", expires_at);
        auto_link link = link_over(-1);
        keeper_request(core, session->id, request, &link, err);
    } else {
        keeper_await_end(core, &keeper, NO_DEADLINE);
        if (settle_session(core, session->id, err) == 0)
            return 0;
    }
    admission_adopt(core, grant_for(&sandbox));
    begin_watch(core, &keeper, grant_for(&sandbox));
    return 0;
}

int session_get(struct core *core, const char *id, struct session *ret, struct error *err)
{
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &session_table, id, ret, err);
    return found == 0 ? fail_missing(err, "there is no session %.64s", id) : MIN(found, 0);
}

static struct live_session *find_live(struct core *core, const char *id)
{
    struct live_session *live = core->live;
    while (live && !text_equal(live->keeper.id, id))
        live = live->next;
    return live;
}

static int await_settled(struct core *core, const char *id, int64_t patience_ms, struct error *err)
{
    HOLD(&core->lock);
    int64_t deadline = deadline_in(patience_ms);
    bool killed = false;
    for (struct live_session *live; (live = find_live(core, id));) {
        if (monotonic_ms() < deadline) {
            cond_wait_until(&core->changed, &core->lock, deadline);
            continue;
        }
        if (killed)
            return fail_internal(err, "the session's end could not be recorded; see the log");
        process_signal(live->keeper.pidfd, SIGKILL);
        killed = true;
        deadline = deadline_in(KEEPER_REPLY_MS);
    }
    return 0;
}

/* Only for others to see while the guest shuts down. The stop does not depend on it. */
static void mark_stopping(struct core *core, const char *id)
{
    struct error ignored;
    auto_session session = {0};
    auto_db db = store_begin(core->store, &ignored);
    if (!db || db_get_by_key(db, &session_table, id, &session, &ignored) <= 0 ||
        session.requested_stop_at || session.stopped_at)
        return;
    TEXT_COPY(session.status, "stopping");
    session.requested_stop_at = session.updated_at = epoch_ms();
    if (session_store_change(db, &session, &ignored) == 0)
        db_commit(db, &ignored);
}

/* Returns whether the keeper took the request, or is ending anyway. */
static bool ask_to_stop(struct core *core, const char *id, bool discard)
{
    struct error err;
    auto_json *reply =
        keeper_call(core, id, JSON("{ss sb}", "op", "stop", "discard", discard), &err);
    if (reply && !discard)
        mark_stopping(core, id);
    return reply || err.status == 410;
}

int session_stop(struct core *core, const char *id, bool discard, struct error *err)
{
    return await_settled(core, id, ask_to_stop(core, id, discard) ? STOP_MS : 0, err);
}

void sessions_stop_all(struct core *core)
{
    auto_strings ids = {0};
    pthread_mutex_lock(&core->lock);
    for (const struct live_session *live = core->live; live; live = live->next)
        strings_add(&ids, live->keeper.id);
    pthread_mutex_unlock(&core->lock);

    for (size_t i = 0; i < ids.count; i++)
        ask_to_stop(core, ids.items[i], false);
    struct error err;
    for (size_t i = 0; i < ids.count; i++)
        if (await_settled(core, ids.items[i], STOP_MS, &err) < 0)
            log_line("%s: %s", ids.items[i], err.message);
}

int session_is_running(struct core *core, const char *id, struct error *err)
{
    auto_json *status = keeper_call(core, id, JSON("{ss}", "op", "status"), err);
    if (status)
        return 1;
    return err->status == 410 || err->status == 422 ? await_settled(core, id, STOP_MS, err) : -1;
}

/* Begins a transaction, and reads the session again within it. It must still be running. */
static struct db *begin_change(struct core *core, struct session *session, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    if (!db || db_get_by_key(db, &session_table, session->id, session, err) < 0)
        return NULL;
    if (!session->stopped_at)
        return TAKE(db);
    link_fail_stopped(err);
    return NULL;
}

int session_extend(struct core *core, struct session *session, int64_t duration_ms,
                   struct error *err)
{
    /* The transaction puts racing extensions in order, for the keeper too. */
    auto_db db = begin_change(core, session, err);
    if (!db)
        return -1;
    int64_t longest = core->host.settings.max_timeout_ms;
    if (session->timeout + duration_ms > longest)
        return fail(err, 400, "sandbox_timeout_invalid",
                    "a session can last at most %" PRId64 " ms (max-timeout)", longest);
    session->timeout += duration_ms;
    session->updated_at = epoch_ms();
    json_int_t expires_at = session->started_at + session->timeout;
    auto_json *reply =
        keeper_call(core, session->id, JSON("{ss sI}", "op", "expire", "at", expires_at), err);
    return !reply || session_store_change(db, session, err) < 0 ? -1 : db_commit(db, err);
}

int session_set_policy(struct core *core, struct session *session, const json_t *policy,
                       struct error *err)
{
    auto_db db = begin_change(core, session, err);
    if (!db)
        return -1;
    row_set_json(&session->network_policy, policy);
    session->updated_at = epoch_ms();
    if (db_run(db, "UPDATE sandboxes SET network_policy = $1 WHERE id = $2",
               DB_ARGS(DB_TEXT(session->network_policy), DB_TEXT(session->sandbox_id)), err) < 0 ||
        session_store_change(db, session, err) < 0)
        return -1;
    return db_commit(db, err);
}
