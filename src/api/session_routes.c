#include "api/fields.h"
#include "api/handlers.h"
#include "api/lists.h"
#include "api/shapes.h"
#include "base/text.h"
#include "sandbox/ports.h"
#include "sandbox/sessions.h"
#include "storage/snapshots.h"

static json_t *shape_row(const struct core *core, const void *row)
{
    return shape_session(core, row);
}

int handle_session_list(struct call *call, struct error *err)
{
    const char *name = call_query(call, "name");
    struct page page;
    auto_view view = {0};
    if (list_begin(call, &page, err) < 0 ||
        (name && sandbox_get(call->core, call->project.id, name, &view, err) < 0))
        return -1;
    if (name)
        page_filter(&page, "sandbox_id = ?", DB_TEXT(view.sandbox.id));
    else
        page_filter(&page, "project_id = ?", DB_TEXT(call->project.id));
    return list_reply(call, &session_table, &page, "sessions", shape_row, err);
}

int handle_session_get(struct call *call, struct error *err)
{
    auto_sandbox sandbox = {0};
    auto_db db = store_read(call->core->store);
    if (db_get_by_key(db, &sandbox_table, call->session.sandbox_id, &sandbox, err) < 0)
        return -1;
    db_release(&db);
    return call_reply(call, JSON("{so so}", "session", shape_session(call->core, &call->session),
                                 "routes", ports_routes(call->core, &sandbox)));
}

int handle_session_stop(struct call *call, struct error *err)
{
    struct session *session = &call->session;
    bool was_running = !session->stopped_at;
    if (fields_decode(call->body, NULL, 0, err) < 0 ||
        session_stop(call->core, session->id, STOP_PLAIN, err) < 0)
        return -1;
    if (was_running)
        call_audit_done(call, "session.stop", NULL);
    if (session_get(call->core, call->params[0], session, err) < 0)
        return -1;

    auto_sandbox sandbox = {0};
    auto_snapshot snapshot = {0};
    auto_db db = store_read(call->core->store);
    int has_sandbox = db_get_by_key(db, &sandbox_table, session->sandbox_id, &sandbox, err);
    int has_snapshot = snapshot_of_stop(db, session->id, &snapshot, err);
    if (has_sandbox < 0 || has_snapshot < 0)
        return -1;
    return call_reply(call,
                      JSON("{so so* so*}", "session", shape_session(call->core, session), "sandbox",
                           has_sandbox ? shape_sandbox(&sandbox) : NULL, "snapshot",
                           has_snapshot ? shape_snapshot(call->core, &snapshot) : NULL));
}

int handle_session_extend(struct call *call, struct error *err)
{
    int64_t duration = 0;
    const struct field fields[] = {{"duration", FIELD_INT, &duration, 1000, INT64_C(1) << 50}};
    if (FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    if (duration == 0)
        return fail_input(err, "duration is required");
    if (session_extend(call->core, &call->session, duration, err) < 0)
        return -1;
    call_audit_done(call, "session.extend", NULL);
    return call_reply(call, JSON("{so}", "session", shape_session(call->core, &call->session)));
}

int handle_session_policy(struct call *call, struct error *err)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (call->body, next, key, value)
        if (text_after(key, "__"))
            json_object_del(call->body, key);
    struct session *session = &call->session;
    struct sandbox_wish wish = {.network_policy = call->body, .session_id = session->id};
    auto_sandbox sandbox = {0};
    int result = sandbox_update(call->core, session->project_id, session->sandbox_name, &wish,
                                &sandbox, err);
    if (call_audit_synced(call, "session.policy", NULL, result, err) < 0 ||
        session_get(call->core, call->params[0], session, err) < 0)
        return -1;
    return call_reply(call, JSON("{so}", "session", shape_session(call->core, &call->session)));
}
