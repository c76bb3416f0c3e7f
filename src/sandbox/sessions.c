#include "sandbox/sessions.h"

#include <inttypes.h>
#include <signal.h>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "capacity/stats.h"
#include "cluster/lease.h"
#include "sandbox/live.h"
#include "sandbox/remote.h"
#include "sandbox/settle.h"

/* Longer than a keeper takes to give up on its guest. */
#define STOP_MS 120000
#define SETTLE_RETRY_MS 1000

struct live_session {
    struct live_session *next;
    struct core *core;
    struct keeper_handle keeper;
    struct grant grant;
    struct error *outage; /* why its end cannot be recorded, if the store is away */
    char *stopped_by;     /* the id of the first request that asked, or NULL */
};

static void pause_settling(struct live_session *live, struct error *err)
{
    struct core *core = live->core;
    HOLD(&core->lock);
    live->outage = err->status == 503 ? err : NULL;
    pthread_cond_broadcast(&core->changed);
    for (int64_t until = deadline_in(SETTLE_RETRY_MS);
         cond_wait_until(&core->changed, &core->lock, until);)
        continue;
    live->outage = NULL;
}

static void *watch(void *argument)
{
    struct live_session *live = argument;
    struct core *core = live->core;
    keeper_await_end(core, &live->keeper, NO_DEADLINE);
    pthread_mutex_lock(&core->lock);
    log_set_request(live->stopped_by);
    pthread_mutex_unlock(&core->lock);
    struct error err;
    for (bool first = true; settle_session(core, live->keeper.id, &err) < 0; first = false) {
        if (first)
            log_line("cannot record the end of %s, and will go on trying: %s", live->keeper.id,
                     err.message);
        pause_settling(live, &err);
    }

    HOLD(&core->lock);
    struct live_session **link = &core->live;
    while (*link != live)
        link = &(*link)->next;
    *link = live->next;
    admission_release(core, live->grant);
    keeper_handle_close(&live->keeper);
    log_set_request(NULL);
    free(live->stopped_by);
    free(live);
    pthread_cond_broadcast(&core->changed);
    return NULL;
}

void session_watch(struct core *core, struct keeper_handle *keeper, struct grant grant)
{
    link_close(&keeper->link);
    json_decref(TAKE(keeper->authority));
    struct live_session *live = NEW(struct live_session);
    pthread_mutex_lock(&core->lock);
    *live = (struct live_session){core->live, core, *keeper, grant};
    core->live = live;
    pthread_mutex_unlock(&core->lock);
    /* The session is stored, so it must be watched; a lack of threads passes. */
    while (thread_start(watch, live, NULL) < 0)
        sleep_ms(SETTLE_RETRY_MS);
}

int session_adopt(struct core *core, const struct session *session, struct error *err)
{
    auto_sandbox sandbox = {0};
    auto_project project = {0};
    auto_db db = store_read(core->store);
    if (db_get_by_key(db, &sandbox_table, session->sandbox_id, &sandbox, err) < 0 ||
        db_get_by_key(db, &project_table, session->project_id, &project, err) < 0)
        return -1;
    db_release(&db);

    struct keeper_handle keeper;
    if (keeper_adopt(core, session->id, &keeper)) {
        /* The last daemon may have died between storing a change and telling the keeper. */
        json_int_t expires_at = session->started_at + session->timeout;
        json_t *request =
            session->requested_stop_at
                ? JSON("{ss sb}", "op", "stop", "snapshot", (int)session->wants_snapshot)
                : JSON("{ss sI}", "op", "expire", "at", expires_at);
        auto_link link = link_over(-1);
        keeper_request(core, session->id, request, &link, err);
        live_adopt(core, session->id);
    } else {
        keeper_await_end(core, &keeper, NO_DEADLINE);
        if (settle_session(core, session->id, err) == 0)
            return 0;
    }
    admission_adopt(core, grant_for(&sandbox));
    stats_begin(core, session, project.name, true);
    session_watch(core, &keeper, grant_for(&sandbox));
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

bool session_is_watched(struct core *core, const char *id)
{
    HOLD(&core->lock);
    return find_live(core, id) != NULL;
}

static int await_settled(struct core *core, const char *id, int64_t patience_ms, struct error *err)
{
    HOLD(&core->lock);
    int64_t deadline = deadline_in(patience_ms);
    bool killed = false;
    for (struct live_session *live; (live = find_live(core, id));) {
        if (live->outage && lease_check(core, &(struct error){0}) < 0) {
            *err = *live->outage;
            return fail_context(err, "the sandbox has stopped, and that is recorded later");
        }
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
static bool ask_to_stop(struct core *core, const char *id, enum stop_kind kind)
{
    struct error err;
    auto_json *reply =
        keeper_call(core, id,
                    JSON("{ss sb sb sb}", "op", "stop", "discard", kind == STOP_DISCARD, "snapshot",
                         kind == STOP_SNAPSHOT, "keep", kind == STOP_KEEP),
                    &err);
    if (reply && (kind == STOP_PLAIN || kind == STOP_KEEP))
        mark_stopping(core, id);
    return reply || err.status == 410;
}

/* Another thread logs the session's end, and is to name this request. */
static void note_stopper(struct core *core, const char *id)
{
    HOLD(&core->lock);
    struct live_session *live = find_live(core, id);
    if (live && !live->stopped_by && log_request())
        live->stopped_by = must(strdup(log_request()));
}

int session_stop(struct core *core, const char *id, enum stop_kind kind, struct error *err)
{
    char owner[ID_SIZE];
    int elsewhere = remote_find_owner(core, id, owner, err);
    if (elsewhere != 0)
        return elsewhere < 0 ? -1 : remote_session_stop(core, owner, id, kind, err);
    note_stopper(core, id);
    return await_settled(core, id, ask_to_stop(core, id, kind) ? STOP_MS : 0, err);
}

void sessions_kill_all(struct core *core)
{
    HOLD(&core->lock);
    for (const struct live_session *live = core->live; live; live = live->next)
        process_signal(live->keeper.pidfd, SIGKILL);
}

void sessions_stop_all(struct core *core, enum stop_kind kind)
{
    auto_strings ids = {0};
    pthread_mutex_lock(&core->lock);
    for (const struct live_session *live = core->live; live; live = live->next)
        strings_add(&ids, live->keeper.id);
    pthread_mutex_unlock(&core->lock);

    for (size_t i = 0; i < ids.count; i++)
        ask_to_stop(core, ids.items[i], kind);
    struct error err;
    for (size_t i = 0; i < ids.count; i++)
        if (await_settled(core, ids.items[i], STOP_MS, &err) < 0)
            log_line("%s: %s", ids.items[i], err.message);
}

int session_await_if_ending(struct core *core, const char *id, struct error *err)
{
    return err->status == 410 || err->status == 422 ? await_settled(core, id, STOP_MS, err) : -1;
}

int session_is_running(struct core *core, const char *id, struct error *err)
{
    char owner[ID_SIZE];
    int elsewhere = remote_find_owner(core, id, owner, err);
    if (elsewhere != 0)
        return elsewhere < 0 ? -1 : remote_session_is_running(core, owner, id, err);
    auto_json *status = keeper_call(core, id, JSON("{ss}", "op", "status"), err);
    return status ? 1 : session_await_if_ending(core, id, err);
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
