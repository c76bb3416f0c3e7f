#include "sandbox/sandboxes.h"

#include "base/log.h"
#include "base/text.h"
#include "capacity/quotas.h"
#include "cluster/arrears.h"
#include "cluster/roster.h"
#include "cluster/turns.h"
#include "core/holds.h"
#include "sandbox/fallback.h"
#include "sandbox/firewall_sync.h"
#include "sandbox/ports.h"
#include "sandbox/remote.h"
#include "sandbox/session_start.h"
#include "sandbox/sessions.h"
#include "sandbox/settle.h"
#include "sandbox/sources.h"
#include "sandbox/stranded.h"
#include "sandbox/tags.h"
#include "storage/snapshots.h"

/* Held, by a sandbox's id, until its source is there or it has been removed. */
#define SOURCE_SCOPE "source"

void sandbox_view_free(struct sandbox_view *view)
{
    sandbox_free(&view->sandbox);
    session_free(&view->session);
}

static int fail_unknown(const char *name, struct error *err)
{
    return fail_missing(err, "there is no sandbox named \"%.128s\"", name);
}

static int find(struct db *db, const char *project_id, const char *name, struct sandbox *ret,
                struct error *err)
{
    int found = db_get(db, &sandbox_table, "WHERE project_id = $1 AND name = $2",
                       DB_ARGS(DB_TEXT(project_id), DB_TEXT(name)), ret, err);
    return found == 0 ? fail_unknown(name, err) : MIN(found, 0);
}

int sandbox_get(struct core *core, const char *project_id, const char *name,
                struct sandbox_view *ret, struct error *err)
{
    auto_db db = store_read(core->store);
    int found = db_get_joined(db, (struct db_target){&sandbox_table, &ret->sandbox},
                              (struct db_target){&session_table, &ret->session},
                              "ON r.id = l.session_id WHERE l.project_id = $1 AND l.name = $2",
                              DB_ARGS(DB_TEXT(project_id), DB_TEXT(name)), err);
    if (found <= 0)
        return found < 0 ? -1 : fail_unknown(name, err);
    return *ret->session.id ? 0
                            : fail_internal(err, "the store has lost the session of \"%s\"", name);
}

static int remove_rows(struct core *core, const struct sandbox *sandbox, bool with_snapshots,
                       struct db_rows *sessions, struct strings *layers, struct error *err)
{
    struct db_values id = DB_ARGS(DB_TEXT(sandbox->id));
    auto_db db = store_begin(core->store, err);
    if (!db || db_list(db, &session_table, "WHERE sandbox_id = $1", id, sessions, err) < 0 ||
        (in_cluster(core) && stranded_give_up(db, sandbox->session_id, layers, err) < 0) ||
        db_run(db, "DELETE FROM sandboxes WHERE id = $1", id, err) < 0 ||
        (with_snapshots && snapshots_drop_orphans(db, sandbox, layers, err) < 0) ||
        db_run(db, "DELETE FROM sessions WHERE sandbox_id = $1", id, err) < 0 ||
        tags_forget(db, sandbox->id, err) < 0 || ports_forget(db, sandbox->id, err) < 0)
        return -1;
    return db_commit(db, err);
}

static void remove_folders(struct core *core, const struct db_rows *sessions)
{
    auto_json *by_node = json_object();
    for (size_t i = 0; i < sessions->count; i++) {
        const struct session *session = db_rows_at(sessions, i);
        dir_remove(HOME_SESSION(&core->host.home, session->id));
        if (text_equal(session->node_id, core->node_id))
            continue;
        if (!json_object_get(by_node, session->node_id))
            json_object_set_new(by_node, session->node_id, json_array());
        json_array_append_new(json_object_get(by_node, session->node_id), json_string(session->id));
    }
    const char *node_id;
    json_t *ids;
    json_object_foreach (by_node, node_id, ids)
        remote_sessions_sweep(core, node_id, ids);
}

/* In its turn. */
static int remove_sandbox(struct core *core, const char *project_id, const char *name,
                          bool with_snapshots, struct sandbox_view *ret, struct error *err)
{
    if (!ret->session.stopped_at && (session_stop(core, ret->session.id, STOP_DISCARD, err) < 0 ||
                                     sandbox_get(core, project_id, name, ret, err) < 0))
        return -1;
    /* Its node has only just stored it, or has yet to settle a start that it gave up. */
    if (!ret->session.stopped_at)
        return fail(err, 503, "unavailable", "\"%s\" is still starting", name);

    auto_rows sessions = {0};
    auto_strings layers = {0};
    admission_drop_ballast_if_full(core);
    if (remove_rows(core, &ret->sandbox, with_snapshots, &sessions, &layers, err) < 0)
        return -1;
    ports_close_removed(core, ret->sandbox.ports, "");
    /* Rows go first: after a crash here, the next daemon removes what they no longer name. */
    remove_folders(core, &sessions);
    layers_discard(core, &layers);
    admission_restore_ballast(core);
    return 0;
}

int sandbox_delete(struct core *core, const char *project_id, const char *name, bool with_snapshots,
                   struct sandbox_view *ret, struct error *err)
{
    auto_turn turn = {0};
    if (turn_take(core, project_id, name, &turn, err) < 0 ||
        sandbox_get(core, project_id, name, ret, err) < 0)
        return -1;
    return remove_sandbox(core, project_id, name, with_snapshots, ret, err);
}

/* It may have been deleted meanwhile, and its name taken by another. Returns 0 then. */
static int find_again(struct core *core, const struct sandbox *sandbox, struct turn *turn,
                      struct sandbox_view *ret, struct error *err)
{
    if (turn_take(core, sandbox->project_id, sandbox->name, turn, err) < 0)
        return -1;
    if (sandbox_get(core, sandbox->project_id, sandbox->name, ret, err) < 0)
        return err->status == 404 ? 0 : -1;
    return text_equal(ret->sandbox.id, sandbox->id);
}

int sandbox_delete_if_unchanged(struct core *core, const struct sandbox *sandbox, struct error *err)
{
    auto_turn turn = {0};
    auto_view now = {0};
    int found = find_again(core, sandbox, &turn, &now, err);
    if (found <= 0 || now.sandbox.updated_at != sandbox->updated_at)
        return MIN(found, 0);
    return remove_sandbox(core, sandbox->project_id, sandbox->name, false, &now, err);
}

static int remove_incomplete(struct core *core, const struct sandbox *sandbox, struct error *err)
{
    auto_turn turn = {0};
    auto_view now = {0};
    int found = find_again(core, sandbox, &turn, &now, err);
    if (found <= 0)
        return found;
    return remove_sandbox(core, sandbox->project_id, sandbox->name, true, &now, err);
}

static int remove_incomplete_where(struct core *core, const char *clauses, const char *value,
                                   struct error *err)
{
    auto_rows rows = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &sandbox_table, clauses, DB_ARGS(DB_TEXT(value)), &rows, err) < 0)
        return -1;
    db_release(&db);
    for (size_t i = 0; i < rows.count; i++)
        if (remove_incomplete(core, db_rows_at(&rows, i), err) < 0)
            return -1;
    return 0;
}

#define INCOMPLETE_ON                                                                              \
    "WHERE awaits_source = 1 AND (SELECT node_id FROM sessions WHERE sessions.id = session_id)"

int sandboxes_remove_incomplete(struct core *core, struct error *err)
{
    return remove_incomplete_where(core, INCOMPLETE_ON " = $1", core->node_id, err);
}

int sandboxes_remove_abandoned(struct core *core, struct error *err)
{
    static const char abandoned[] =
        INCOMPLETE_ON " NOT IN (SELECT id FROM nodes WHERE id = $1 OR " NODE_IS_PRESENT ")";
    return in_cluster(core) ? remove_incomplete_where(core, abandoned, core->node_id, err) : 0;
}

/* A commit that seemed to fail may have completed it. */
static int remove_if_incomplete(struct core *core, const char *id, struct error *err)
{
    return remove_incomplete_where(core, "WHERE awaits_source = 1 AND id = $1", id, err);
}

/* A create whose commit seemed to fail has given up its machine, and may have no other disk. */
static int remove_if_stillborn(struct core *core, const char *id, struct error *err)
{
    return remove_incomplete_where(
        core, "WHERE (awaits_source = 1 OR snapshot_id = '') AND id = $1", id, err);
}

static int start_new(struct core *core, const struct project *project, struct start_cause cause,
                     struct sandbox_view *view, struct error *err)
{
    const char *name = view->sandbox.name;
    /* Between nodes, the transaction that stores it decides. */
    HOLD_NAME(core, project->id, name);
    auto_view existing = {0};
    if (sandbox_get(core, project->id, name, &existing, err) == 0)
        return sandbox_fail_name_taken(name, err);
    if (err->status != 404)
        return -1;
    return session_start(core, project, &view->sandbox, cause, &view->session, err);
}

static int fetch_source(struct core *core, const struct sandbox_view *view, const json_t *source,
                        struct error *err)
{
    if (source_fetch(core, &view->session, source, err) < 0)
        return -1;
    auto_db db = store_begin(core->store, err);
    if (!db || db_run(db, "UPDATE sandboxes SET awaits_source = 0 WHERE id = $1",
                      DB_ARGS(DB_TEXT(view->sandbox.id)), err) < 0)
        return -1;
    return db_commit(db, err);
}

int sandbox_create(struct core *core, const struct project *project,
                   const struct sandbox_wish *wish, struct sandbox_view *ret, struct error *err)
{
    struct start_cause cause = {START_FORK, wish->began_ns};
    if (!wish->model)
        cause = (struct start_cause){START_CREATE, clock_ns(CLOCK_MONOTONIC)};
    auto_image_use image = {0};
    if (wish_build(core, project, wish, &ret->sandbox, &image, err) < 0 ||
        quota_check_storage(core, project, err) < 0)
        return -1;
    /* Its name is free during the fetch, so that a delete or a new policy need not wait. */
    HOLD_NAME(core, SOURCE_SCOPE, ret->sandbox.id);
    ret->is_fresh = !wish->source;
    if (start_new(core, project, cause, ret, err) < 0) {
        if (in_cluster(core) && *ret->session.id && err->status == 503)
            arrears_add(remove_if_stillborn, ret->sandbox.id);
        return -1;
    }
    if (!wish->source || fetch_source(core, ret, wish->source, err) == 0)
        return 0;
    struct error removal;
    if (remove_incomplete(core, &ret->sandbox, &removal) == 0)
        return -1;
    log_line("%s lacks its source, and stays %s: %s", ret->sandbox.name,
             in_cluster(core) ? "for now" : "until the next start", removal.message);
    if (in_cluster(core))
        arrears_add(remove_if_incomplete, ret->sandbox.id);
    return -1;
}

static int resume_if_complete(struct core *core, const struct project *project, const char *name,
                              struct sandbox_view *ret, struct error *err)
{
    const char *project_id = project->id;
    auto_turn turn = {0};
    if (turn_take(core, project_id, name, &turn, err) < 0 ||
        sandbox_get(core, project_id, name, ret, err) < 0)
        return -1;
    if (ret->sandbox.awaits_source)
        return fail(err, 409, "conflict", "\"%s\" is still being created", name);
    if (!ret->session.stopped_at) {
        int running = session_is_running(core, ret->session.id, err);
        if (running != 0)
            return MIN(running, 0);
        if (sandbox_get(core, project_id, name, ret, err) < 0)
            return -1;
        if (!ret->session.stopped_at)
            return fail(err, 503, "unavailable", "the end of \"%s\" is yet to be recorded", name);
    }
    if (!*ret->sandbox.snapshot_id) {
        error_set(err, 410, "snapshot_not_found",
                  "\"%s\" has stopped, and has no snapshot to resume from", name);
        return in_cluster(core) ? stranded_explain(core, ret->session.id, err) : -1;
    }
    if (fallback_snapshot(core, &ret->sandbox, err) < 0)
        return -1;
    ret->resumed = ret->is_fresh = true;
    struct start_cause cause = {START_RESUME, clock_ns(CLOCK_MONOTONIC)};
    return session_start(core, project, &ret->sandbox, cause, &ret->session, err);
}

int sandbox_resume(struct core *core, const struct project *project, const char *name,
                   struct sandbox_view *ret, struct error *err)
{
    int result = resume_if_complete(core, project, name, ret, err);
    if (result == 0 || !ret->sandbox.awaits_source)
        return result;
    struct name_hold *fetch = name_acquire(core, SOURCE_SCOPE, ret->sandbox.id);
    name_release(&fetch);
    return resume_if_complete(core, project, name, ret, err);
}

/* On a copy, since a large policy takes too long to check while holding the store's writer. */
static int check_update(struct core *core, const char *project_id, const char *name,
                        const struct sandbox_wish *wish, struct error *err)
{
    auto_view draft = {0};
    if (sandbox_get(core, project_id, name, &draft, err) < 0 ||
        wish_apply(core, wish, &draft.sandbox, err) < 0)
        return -1;
    return wish_check_firewall(core, wish, &draft.sandbox, err);
}

/* A session that runs keeps its disk and its image; the next one starts from the snapshot. */
static int roll_back(struct db *db, const char *id, struct sandbox *sandbox, struct strings *freed,
                     struct error *err)
{
    auto_snapshot snapshot = {0};
    if (snapshot_use(db, sandbox->project_id, id, &snapshot, err) < 0 ||
        (!text_equal(snapshot.sandbox_id, sandbox->id) &&
         snapshot_check_region(&snapshot, sandbox->region, err) < 0))
        return -1;
    TEXT_COPY(sandbox->snapshot_id, snapshot.id);
    sandbox->snapshot_gone = false;
    if (sandbox->expires_at)
        return db_run(db, "UPDATE sessions SET is_rolled_back = 1 WHERE id = $1",
                      DB_ARGS(DB_TEXT(sandbox->session_id)), err);
    snapshot_shape_sandbox(&snapshot, sandbox);
    return stranded_give_up(db, sandbox->session_id, freed, err);
}

static void close_ports(struct core *core, const char *before, const struct sandbox *sandbox)
{
    char owner[ID_SIZE];
    ports_close_removed(core, before, sandbox->ports);
    if (!text_equal(before, sandbox->ports) &&
        remote_find_owner(core, sandbox->session_id, owner, &(struct error){0}) > 0)
        remote_ports_close_removed(core, owner, before, sandbox->ports);
}

static int store_update(struct core *core, const char *project_id, const char *name,
                        const struct sandbox_wish *wish, struct sandbox *ret, struct error *err)
{
    auto_turn turn = {0};
    if (turn_take(core, project_id, name, &turn, err) < 0 ||
        (wish_changes_network(wish) && check_update(core, project_id, name, wish, err) < 0))
        return -1;
    auto_db db = store_begin(core->store, err);
    if (!db || find(db, project_id, name, ret, err) < 0)
        return -1;
    if (wish->session_id && !(ret->expires_at && text_equal(wish->session_id, ret->session_id)))
        return link_fail_stopped(err);
    auto_free char *ports_before = must(strdup(ret->ports));
    auto_strings freed = {0};
    ret->updated_at = epoch_ms();
    if (wish_apply(core, wish, ret, err) < 0 ||
        (wish->snapshot_id && roll_back(db, wish->snapshot_id, ret, &freed, err) < 0) ||
        db_update(db, &sandbox_table, ret, err) < 0 || tags_index(db, ret, err) < 0 ||
        ports_index(db, ret, err) < 0 ||
        (wish->network_policy && session_mirror_policy(db, ret, err) < 0) || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    if (freed.count > 0)
        layers_discard(core, &freed);
    close_ports(core, ports_before, ret);
    return 0;
}

int sandbox_update(struct core *core, const char *project_id, const char *name,
                   const struct sandbox_wish *wish, struct sandbox *ret, struct error *err)
{
    if (store_update(core, project_id, name, wish, ret, err) < 0)
        return -1;
    return wish_changes_network(wish) ? firewall_sync(core, ret->id, err) : 0;
}
