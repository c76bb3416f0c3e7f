#include "api/fields.h"
#include "api/handlers.h"
#include "api/shapes.h"
#include "core/sessions.h"

int handle_session_get(struct call *call, struct error *err)
{
    auto_session session = {0};
    if (call_session(call, &session, err) < 0)
        return -1;
    return call_reply(call, JSON("{so s[]}", "session", shape_session(&session), "routes"));
}

int handle_session_stop(struct call *call, struct error *err)
{
    auto_session session = {0};
    if (fields_decode(call->body, NULL, 0, err) < 0 || call_session(call, &session, err) < 0 ||
        session_stop(call->core, session.id, false, err) < 0 ||
        call_session(call, &session, err) < 0)
        return -1;

    auto_sandbox sandbox = {0};
    struct snapshot snapshot;
    auto_db db = store_read(call->core->store);
    int has_sandbox = db_get_by_key(db, &sandbox_table, session.sandbox_id, &sandbox, err);
    int has_snapshot = db_get(db, &snapshot_table, "WHERE session_id = $1",
                              DB_ARGS(DB_TEXT(session.id)), &snapshot, err);
    if (has_sandbox < 0 || has_snapshot < 0)
        return -1;
    return call_reply(call, JSON("{so so* so*}", "session", shape_session(&session), "sandbox",
                                 has_sandbox ? shape_sandbox(&sandbox) : NULL, "snapshot",
                                 has_snapshot ? shape_snapshot(&snapshot) : NULL));
}

int handle_session_extend(struct call *call, struct error *err)
{
    int64_t duration = 0;
    const struct field fields[] = {{"duration", FIELD_INT, &duration, 1000, INT64_C(1) << 50}};
    auto_session session = {0};
    if (FIELDS_DECODE(call->body, fields, err) < 0 || call_session(call, &session, err) < 0)
        return -1;
    if (duration == 0)
        return fail_input(err, "duration is required");
    if (session_extend(call->core, &session, duration, err) < 0)
        return -1;
    return call_reply(call, JSON("{so}", "session", shape_session(&session)));
}
